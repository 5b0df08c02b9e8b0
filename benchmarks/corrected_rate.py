"""Measure how often the corrected pass rate's interval holds the true rate.

Run with `make bench-judges`.
A simulated judge grades a simulated run, and simulated people label it without error. The sampling
and the correction are the code that nofluke ships.
"""

import itertools
import random
import sys
from statistics import fmean

from nofluke.analysis.judges import Judges
from nofluke.analysis.rates import rate_of
from nofluke.analysis.ratings import Rating, Ratings
from nofluke.analysis.sampling import key_of, strata_of
from nofluke.core.questions import Question
from nofluke.core.results import CaseRecord, Label, RunRecord, Tally
from nofluke.features.calibrate.analysis import FAIL, PASS, Calibration, Example, Standard
from nofluke.features.calibrate.labelling import offered
from nofluke.features.calibrate.report import entry_of

QUESTION = Question(by="judge", text="Is it good?", rubric="rubric", name="judge")
CASES, TRIALS = 10, 20
RATES = (0.3, 0.7, 0.95)
ERRORS = ((0.02, 0.02), (0.2, 0.05), (0.05, 0.2), (0.4, 0.1))  # False passes and false fails.


def once(
    dice: random.Random, source: str, rate: float, errors: tuple[float, float], labels: int, cheap: float
):
    """Return the corrected and the plain interval. The share `cheap` of trials passes the other checks."""

    def verdict(good: bool) -> bool:
        return dice.random() >= errors[1] if good else dice.random() < errors[0]

    cases = [CaseRecord(id=f"c{n}", trials=TRIALS, questions=[QUESTION]) for n in range(CASES)]
    tallies, ratings, truth = [Tally(case) for case in cases], [], {}
    for position, index in itertools.product(range(CASES), range(TRIALS)):
        spread = min(rate, 1 - rate) * (position / (CASES - 1) - 0.5)
        truth[cases[position].id, index] = good = dice.random() < rate + spread
        asked, passed = dice.random() < cheap, verdict(good)
        tallies[position].outcomes.add("passed" if asked and passed else "failed", 1)
        if asked:
            ratings.append(Rating(position, index, QUESTION, passed, True, None, index, ()))
    run = RunRecord(id="run", suite="suite", seed=dice.getrandbits(31))
    run.judge, given = {"fingerprint": "judge", "calibration": None}, []
    if source == "labels":
        keys = [key_of(one, cases) for one in offered(strata_of(ratings, cases, run.seed), cases)[:labels]]
        given = [Label(run.id, *key, "judge", truth[key]) for key in keys]
    else:
        examples = [
            Example(name="", human=PASS if n % 2 else FAIL, judge=PASS if verdict(bool(n % 2)) else FAIL)
            for n in range(labels)
        ]
        made = Calibration(examples=examples, standard=Standard(), judge="judge", rubrics=["rubric"])
        run.judge["calibration"] = {"file": "record", "checks": [entry_of(made)]}
    plain = rate_of(tallies)
    judges = Judges(run, tallies, Ratings({"judge": ratings}), given)
    found = next(judges.corrected((plain.value, plain.these_cases)), None)
    return found.estimate[1] if found else None, plain.these_cases


def coverage(
    repetitions: int, source: str, rate: float, errors: tuple[float, float], labels: int, cheap: float
):
    """Return each interval's coverage, the corrected one's mean width, and how often it was missing."""
    dice = random.Random(str([source, rate, errors, labels, cheap]))
    runs = [once(dice, source, rate, errors, labels, cheap) for _ in range(repetitions)]
    corrected = [interval for interval, _ in runs if interval]
    return (
        fmean(low <= rate * cheap <= high for low, high in corrected),
        fmean(low <= rate * cheap <= high for _, (low, high) in runs),
        fmean(high - low for low, high in corrected),
        1 - len(corrected) / repetitions,
    )


if __name__ == "__main__":
    print("| From | Labels | Lowest coverage | Mean width | No estimate | Uncorrected |\n" + "|---" * 6 + "|")
    lowest = 1.0
    for source, labels in itertools.product(("labels", "calibration"), (20, 40, 100)):
        grid = itertools.product(RATES, ERRORS, (1, 0.8))
        cells = [coverage(400, source, rate, errors, labels, cheap) for rate, errors, cheap in grid]
        held, plain, widths, absent = zip(*cells, strict=True)
        row = f"{min(held):.1%} | {fmean(widths):.2f} | {fmean(absent):.1%} | {min(plain):.1%}"
        print(f"| {source} | {labels} | {row} |", flush=True)
        lowest = min(lowest, *held)
    sys.exit(lowest < 0.93)
