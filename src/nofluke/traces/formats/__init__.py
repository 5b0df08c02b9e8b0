"""The trace formats."""
