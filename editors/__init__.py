"""Editors and painters: the models that carry out one edit, and the pixel work around them."""
