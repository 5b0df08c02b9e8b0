"""Pair each trial of a replayed run with the original that it followed, and count how the pairs ended."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from nofluke.analysis.matching import Pair
from nofluke.analysis.snapshots import CaseStats
from nofluke.core.patterns import outcomes_of, status_of
from nofluke.core.results import Status
from nofluke.stats.flips import Flips, total

# Trials that went live share little with their originals, so pairing pays only if enough of them did not.
_FEWEST_REPLAYED = 0.2


class TrialPair(NamedTuple):
    original: Status
    now: Status
    is_replayed: bool  # It made no live call.


class Originals:
    """The trial pairs of each compared case, in the rounds that every case had."""

    def __init__(self, pairs: Sequence[Pair]) -> None:
        self._cases = [_trial_pairs(old, new) for old, new in pairs]
        new_cases = [new for _, new in pairs]
        cases = list(zip(new_cases, self._cases, strict=True))
        # Whether a trial goes live is settled by what it shares with its original, and favours neither.
        first = [pair.is_replayed for new, own in cases for pair in own[: new.outcomes.total]]
        self.are_worth_pairing = any(first) and sum(first) >= _FEWEST_REPLAYED * len(first)
        self.cover_every_case = all(self._cases)
        self.is_all_replayed = all(
            sum(pair.is_replayed for pair in own) == (new.common or new.outcomes).total for new, own in cases
        )

    def flips(self, *, ungraded_before: bool, ungraded_now: bool) -> list[Flips]:
        """Count each case's flips. The arguments say whether each run's ungraded trials count as passes."""
        return [_flips(own, ungraded_before, ungraded_now) for own in self._cases]

    def if_all_failed(self) -> list[Flips]:
        return [Flips(_passes(own), 0, len(own)) for own in self._cases]

    def flips_on_same_replies(self) -> list[Flips]:
        """Count the flips of the graded trials that made no live call, which the model cannot have caused."""
        graded = ([pair for pair in own if "ungraded" not in pair] for own in self._cases)
        return [_flips([pair for pair in own if pair.is_replayed], False, False) for own in graded]

    @property
    def pass_rate(self) -> float:
        """Return the originals' pass rate. Every case must have some."""
        return sum(_passes(own) / len(own) for own in self._cases) / len(self._cases)

    @property
    def ended_alike(self) -> bool:
        """Tell whether every trial was replayed whole and ended as its original did, and some passed."""
        flips = total(self.flips(ungraded_before=True, ungraded_now=False))
        return self.is_all_replayed and not flips.fell and not flips.rose and any(map(_passes, self._cases))


def originals_of(pairs: Sequence[Pair]) -> Originals | None:
    """Return the trial pairs of a replayed run, or None if it is better compared as a live run is."""
    if not any(new.followed for _, new in pairs):
        return None
    originals = Originals(pairs)
    return originals if originals.are_worth_pairing else None


def _passes(pairs: list[TrialPair]) -> int:
    return sum(pair.original == "passed" for pair in pairs)


def _flips(pairs: list[TrialPair], ungraded_before: bool, ungraded_now: bool) -> Flips:
    ends = Counter((_passed(one.original, ungraded_before), _passed(one.now, ungraded_now)) for one in pairs)
    return Flips(fell=ends[True, False], rose=ends[False, True], trials=len(pairs))


def _passed(status: Status, if_ungraded: bool) -> bool:
    return if_ungraded if status == "ungraded" else status == "passed"


def _trial_pairs(old: CaseStats, new: CaseStats) -> list[TrialPair]:
    """Return a case's pairs on the checks that are compared, or none if `old` counts other trials."""
    followed = new.followed
    if followed is None or new.skipped_trials:
        return []
    compared = [check.fingerprint for check in new.checks if check.fingerprint in followed.checks]
    if not compared or not followed.original_checks.keys() >= set(compared):
        return []

    def narrow(pattern: str, positions: dict[str, int]) -> str:
        return "".join(pattern[positions[check]] for check in compared)

    originals = [narrow(pattern, followed.original_checks) for pattern in followed.originals]
    if outcomes_of(Counter(originals)) != old.outcomes:
        return []
    return [
        TrialPair(status_of(originals[index]), status_of(narrow(pattern, followed.checks)), is_replayed)
        for index, pattern, is_replayed in followed.trials
    ]
