"""Measure how often `nofluke bisect` names the right commit, and in how many trials, in seeded simulations.

Run with `make bench-bisect`.
The trials are drawn here. The search is the one that nofluke ships, and it is not told the rates. Each end
has 20 trials, and ends that nofluke's test does not tell apart are counted and not searched. Fails if, in
the first setting, it is right under 95% of the time or takes over 40 trials on average.
"""

import sys
from typing import NamedTuple

import numpy as np

from nofluke.features.bisect.search import Search
from nofluke.stats.decision import MOST_TRIALS, CaseCounts, Method, Rounds, decide_sequential

COMMITS = 32
# The pass rate before and after the fall, and the number of searches.
SETTINGS = [(0.97, 0.3, 1000), (1.0, 0.0, 100), (0.9, 0.5, 500), (0.6, 0.1, 300)]
BANDS = [(0.0, 0.5), (0.5, 0.8), (0.8, 0.95), (0.95, 0.98), (0.98, 1.0)]

Rng = np.random.Generator


class Outcome(NamedTuple):
    is_named: bool  # It names one commit.
    is_right: bool  # It names one commit, and that is the first bad one.
    is_listed: bool
    trials: int
    claims: list[tuple[float, bool]]  # The likeliest commit's probability, and whether it was the one.


def search_once(rng: Rng, good: float, bad: float) -> Outcome | None:
    """Return None if the ends are not found to differ. The last of the claims is the printed one."""
    before, after = ((int(rng.binomial(MOST_TRIALS, rate)), MOST_TRIALS) for rate in (good, bad))
    rounds = Rounds(MOST_TRIALS, MOST_TRIALS, Method.SEQUENTIAL)
    if decide_sequential([CaseCounts(before, after, after, MOST_TRIALS)], rounds).change != "worse":
        return None
    first_bad, search, passes = rng.integers(1, COMMITS + 1), Search(COMMITS + 1, 1), [0] * COMMITS
    search.record(0, [before])
    search.record(COMMITS, [after])
    claims, listed = [], []
    while (position := search.next_position()) is not None:
        passes[position] += int(rng.random() < (bad if position >= first_bad else good))
        trials = search.rounds_at(position) + 1
        search.record(position, [(passes[position], trials)], trials)
        listed = search.candidates()
        likeliest = max(listed, key=lambda one: one.probability)
        claims.append((likeliest.probability, likeliest.position == first_bad))
    is_listed = any(one.position == first_bad for one in listed)
    return Outcome(len(listed) == 1, len(listed) == 1 and is_listed, is_listed, len(claims), claims)


def git_bisect_is_right(rng: Rng, good: float, bad: float) -> bool:
    """Bisect as git does, with one trial at each commit."""
    first_bad, low, high = rng.integers(1, COMMITS + 1), 0, COMMITS
    while high - low > 1:
        middle = (low + high) // 2
        if rng.random() < (bad if middle >= first_bad else good):
            low = middle
        else:
            high = middle
    return bool(high == first_bad)


def measure(rng: Rng, good: float, bad: float, searches: int) -> tuple[float, float]:
    """Print one setting's figures, and return the share of searches that were right and their mean trials."""
    tried = [search_once(rng, good, bad) for _ in range(searches)]
    outcomes = [outcome for outcome in tried if outcome]
    right, trials = np.mean([one.is_right for one in outcomes]), [one.trials for one in outcomes]
    named = [one for one in outcomes if one.is_named]
    git = np.mean([git_bisect_is_right(rng, good, bad) for _ in range(20_000)])
    print(f"{good} to {bad}: the ends differed in {len(outcomes):,} of {searches:,}")
    print(f"  right {right:.1%}, named or listed {np.mean([one.is_listed for one in outcomes]):.1%}")
    print(f"  trials beyond the ends: mean {np.mean(trials):.1f}, p95 {np.quantile(trials, 0.95):.0f}")
    printed, hits = np.mean([one.claims[-1] for one in named], axis=0)
    print(f"  where it named a commit: printed {printed:.1%} on average, and was right {hits:.1%}")
    claims = np.array([claim for one in outcomes for claim in one.claims])
    for low, high in BANDS:
        if len(band := claims[(claims[:, 0] > low) & (claims[:, 0] <= high)]):
            print(
                f"  on the way, {low} to {high}: said {band[:, 0].mean():.1%}, right {band[:, 1].mean():.1%}"
            )
    print(f"  git bisect with one trial: right {git:.1%}")
    return float(right), float(np.mean(trials))


def main() -> int:
    rng = np.random.default_rng(0)
    (right, trials), *_ = [measure(rng, *setting) for setting in SETTINGS]
    return 0 if right >= 0.95 and trials <= 40 else 1


if __name__ == "__main__":
    sys.exit(main())
