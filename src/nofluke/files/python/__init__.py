"""Loads the user's Python code, and works out which files and names it depends on."""
