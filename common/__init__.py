"""Code shared by the planners, the editors and MoCE."""
