"""Runs the agent as it was at a commit, on the cases and checks of today."""
