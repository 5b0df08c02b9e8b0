"""Baselines: finding the one for a run, and writing one with `nofluke accept` or `nofluke baseline`."""
