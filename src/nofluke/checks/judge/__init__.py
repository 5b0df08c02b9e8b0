"""The `judge` check: the prompt that a judge is given, and how its reply is read."""
