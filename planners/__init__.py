"""Deciding what is wrong with an image, and what to do about it next."""
