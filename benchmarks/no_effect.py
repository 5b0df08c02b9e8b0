"""Measure how often a skill or a proposed prompt is accepted, in seeded simulations.

Run with `make bench-no-effect`.
Trials are drawn here, independently for the two runs. From their tallies on, the code is what nofluke
ships: the choice of the best prompt, the comparison and the verdict. Fails if anything with no effect
is accepted over 5% of the time.
"""

import itertools
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nofluke.analysis.snapshots import snapshot_of
from nofluke.analysis.summary import Summary
from nofluke.core.results import CaseRecord, RunKind, RunRecord, StatusCounts, Sums, Tallies, Tally
from nofluke.features.improve.optimize import leader
from nofluke.features.improve.superiority import SuperiorityTest
from nofluke.loading.run_kinds import handler_for
from nofluke.stats.race import Count, is_behind, looks

LIMIT = 0.05
ROUNDS = 5

Rng = np.random.Generator
# From each case's level in 0..1, a row of trials for each case: whether they passed, and their scores.
Grading = Callable[[Rng, np.ndarray, int], tuple[np.ndarray, np.ndarray]]


def pass_or_fail(rng: Rng, levels: np.ndarray, trials: int) -> tuple[np.ndarray, np.ndarray]:
    passed = rng.random((len(levels), trials)) < levels[:, None]
    return passed, passed.astype(float)


def checklist(rng: Rng, levels: np.ndarray, trials: int) -> tuple[np.ndarray, np.ndarray]:
    """Five items, which a trial must all meet."""
    met = rng.binomial(5, levels[:, None], (len(levels), trials))
    return met == 5, met / 5


def scale(rng: Rng, levels: np.ndarray, trials: int) -> tuple[np.ndarray, np.ndarray]:
    """From 1 to 10, passing at 6. One trial in 20 goes wrong altogether, which skews the scores."""
    ratings = np.clip(np.round(rng.normal(1 + 9 * levels[:, None], 1.2, (len(levels), trials))), 1, 10)
    ratings[rng.random(ratings.shape) < 0.05] = 1
    return ratings >= 6, (ratings - 1) / 9


GRADINGS = {"pass or fail": pass_or_fail, "checklist of 5": checklist, "scale of 1 to 10": scale}


class Scenario(NamedTuple):
    grading: Grading
    levels: np.ndarray
    trials: int = 10
    gain: float = 0.0  # Added to each level, by the skill or by every proposal.

    def draw(self, rng: Rng, *, changed: bool) -> tuple[np.ndarray, np.ndarray]:
        return self.grading(rng, np.minimum(1, self.levels + (self.gain if changed else 0)), self.trials)

    def tallies(self, rng: Rng, *, changed: bool, holdout: bool = False) -> Tallies:
        return self.added_up(self.draw(rng, changed=changed), holdout=holdout)

    def added_up(self, drawn: tuple[np.ndarray, np.ndarray], *, holdout: bool = False) -> Tallies:
        tallies = []
        for number, (passed, scores) in enumerate(zip(*drawn, strict=True)):
            case = CaseRecord(id=str(number), trials=self.trials, holdout=holdout)
            tally = Tally(case, StatusCounts(int(passed.sum()), int((~passed).sum())))
            tally.sums["score"] = Sums(self.trials, float(scores.sum()), float(scores @ scores))
            tally.graded = bool((scores[passed] < 1).any())
            tallies.append(tally)
        return Tallies(tallies, tallies, tallies)


def _run(name: str, kind: str) -> RunRecord:
    return RunRecord(id=name, suite="simulated", finished=True, kind=RunKind(kind))


def _wins(before: Tallies, after: Tallies, kind: str) -> bool:
    old, new = _run("before", kind), _run("after", kind)
    test = SuperiorityTest(snapshot_of(old, before), snapshot_of(new, after), kind)
    return Summary(new, after, [], against_first=test, rules=handler_for(new)).verdict == "passed"


def skill(rng: Rng, scenario: Scenario) -> bool:
    return _wins(scenario.tallies(rng, changed=False), scenario.tallies(rng, changed=True), "skill")


def higher_score(rng: Rng, scenario: Scenario) -> bool:
    """Accept a skill whenever its mean score is the higher, as a reader of two means would."""
    before, after = (scenario.tallies(rng, changed=changed).whole for changed in (False, True))
    return sum(t.sums["score"].total for t in after) > sum(t.sums["score"].total for t in before) + 1e-9


def best_on_tuning(rng: Rng, scenario: Scenario) -> bool:
    """Accept any proposal that leads on the tuning cases, with no held-out test."""
    passes, summaries = [], []
    for number in range(1 + ROUNDS):
        drawn = scenario.draw(rng, changed=number > 0)
        if not summaries or not _is_dropped(drawn[0], passes[leader(summaries)]):
            passes.append(drawn[0])
            summaries.append(Summary(_run("tuning", "tuning"), scenario.added_up(drawn), []))
    return leader(summaries) > 0


def _is_dropped(proposal: np.ndarray, best: np.ndarray) -> bool:
    """Race a proposal against the best prompt so far, given which trials of each case they pass."""

    def counts(passed: np.ndarray, trials: int) -> list[Count]:
        return [Count(passes, 0, trials) for passes in passed[:, :trials].sum(axis=1).tolist()]

    schedule = looks(proposal.shape[1])
    return any(is_behind(counts(proposal, n), counts(best, n), len(schedule)) for n in schedule)


def optimize(rng: Rng, scenario: Scenario) -> bool:
    """Accept a proposal as `nofluke optimize` does, with as many held-out cases as tuning ones."""
    if not best_on_tuning(rng, scenario):
        return False
    before, after = (scenario.tallies(rng, changed=changed, holdout=True) for changed in (False, True))
    return _wins(before, after, "prompt")


Rule = Callable[[Rng, Scenario], bool]
RULES = {
    "higher mean score with the skill": higher_score,
    "`nofluke skill`": skill,
    f"best of {ROUNDS} proposals on the tuning cases": best_on_tuning,
    "`nofluke optimize`": optimize,
}


def accepted(rule: Rule, scenario: Scenario, repetitions: int) -> float:
    rng = np.random.default_rng([len(scenario.levels), scenario.trials, round(1000 * scenario.levels.sum())])
    return sum(rule(rng, scenario) for _ in range(repetitions)) / repetitions


def typical(grading: Grading, gain: float = 0.0) -> Scenario:
    return Scenario(grading, np.linspace(0.3, 0.8, 6), gain=gain)


def typical_table(repetitions: int) -> bool:
    gains = (0, 0.1, 0.2)
    print(f"6 cases at levels 0.3 to 0.8, 10 trials. Accepted with a gain of {', '.join(map(str, gains))}:\n")
    print(f"| Rule | {' | '.join(GRADINGS)} |\n|---|---|---|---|")
    met = True
    for name, rule in RULES.items():
        cells = [
            [accepted(rule, typical(of, gain), repetitions) for gain in gains] for of in GRADINGS.values()
        ]
        texts = (", ".join(f"{share:.1%}" for share in cell) for cell in cells)
        print(f"| {name} | {' | '.join(texts)} |", flush=True)
        met &= rule not in (skill, optimize) or all(cell[0] <= LIMIT for cell in cells)
    return met


def no_effect_grid(repetitions: int) -> bool:
    grid = list(itertools.product((1, 5, 20), (2, 10, 30), ((0.5, 0.5), (0.9, 0.9), (0.1, 1))))
    highest = 0.0
    for rule, (name, grading) in itertools.product((skill, optimize), GRADINGS.items()):
        shares = [
            accepted(rule, Scenario(grading, np.linspace(*levels, cases), trials), repetitions)
            for cases, trials, levels in grid
        ]
        cases, trials, (low, high) = grid[int(np.argmax(shares))]
        where = f"{cases} cases at {low} to {high}, {trials} trials"
        print(
            f"{rule.__name__}, {name}: mean {np.mean(shares):.1%}, most {max(shares):.1%} ({where})",
            flush=True,
        )
        highest = max(highest, *shares)
    return highest <= LIMIT


if __name__ == "__main__":
    met = typical_table(2000)
    print()
    sys.exit(0 if no_effect_grid(1000) and met else 1)
