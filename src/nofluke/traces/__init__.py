"""Turning what an agent returned or recorded into a `Trace`.

`formats/` has one reader for each foreign format, and the modules here are what those readers share. The
entry points are `results` (a Python agent's return value), `documents` (a trace file), `messages` (a list of
messages) and `reported` (tool calls that an agent lists).
"""
