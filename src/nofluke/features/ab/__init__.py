"""`nofluke ab` and `nofluke.assign`: A/B tests on production traffic.

An event is a row of the log. A unit, such as a user, is assigned to one arm, and its events give it
one value for each metric. Start with `workflow.py`.
"""
