"""Carrying out one edit instruction."""
