"""What a check is, and where checks come from."""
