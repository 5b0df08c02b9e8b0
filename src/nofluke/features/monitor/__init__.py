"""`nofluke monitor` runs a suite on a schedule and sends alerts. `nofluke prune` deletes old runs.

Start with `workflow.py`. A round is one run of the suite, plus a second if a drop needs confirming.
"""
