"""What planners, editors and MoCE all stand on."""
