"""Pixel work: lifting things out of a picture, filling the ground, and putting them down."""
