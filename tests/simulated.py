"""A simulated agent whose cases pass at rates that a test sets."""

import random

import nofluke
from nofluke import Case, Suite, checks

# The pass rates of a typical suite: most cases are solid, and a few are flaky.
REFERENCE = [0.995] * 35 + [0.94] * 10 + [0.85] * 5


def simulated(rates, **keys):
    """Return a suite with one case for each pass rate. `keys` add to the suite's keys or replace them."""

    async def agent(number, drop=0):
        dice = random.Random(nofluke.current().seed)
        return "right" if dice.random() < rates[number] - drop else "wrong"

    cases = [Case(id=f"c{number}", input=number) for number in range(len(rates))]
    return Suite(
        **{"name": "sim", "agent": agent, "trials": 20, "cases": cases, "checks": [checks.Equals("right")]}
        | keys
    )
