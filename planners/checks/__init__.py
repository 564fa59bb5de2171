"""Checks, and how they are made from a prompt or from typed text."""
