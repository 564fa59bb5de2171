"""dev.py, and what only it runs."""
