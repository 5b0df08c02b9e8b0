"""The kinds of agent that a suite can test.

Each kind is one module, listed in `kinds.py`. The folders hold what the larger kinds need.
"""
