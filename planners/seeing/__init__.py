"""Witnesses, locators and outlines, and the inspector that turns their answers into findings."""
