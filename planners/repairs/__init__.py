"""The ways to mend a picture, one in each file."""
