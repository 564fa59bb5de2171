"""The loop that mends one picture. Start with fix.py."""
