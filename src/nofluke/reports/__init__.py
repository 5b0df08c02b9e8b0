"""Reports. content.py and changes.py hold what they say, and each format has a module that lays it out."""
