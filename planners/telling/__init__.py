"""A run as people meet it: its history, the panel's view of it, and their choices."""
