"""Draw a stratified random sample of a judge's verdicts, for people to label.

The verdicts are split into strata, each in a fixed random order, and are offered from each stratum
in turn. So a judge's rare failures are checked as often as its many passes, and any number of
labels is a fair sample.
"""

from collections.abc import Container, Sequence

from nofluke.analysis.ratings import Rating
from nofluke.core.data import digest
from nofluke.core.results import CaseRecord

Stratum = tuple[bool | None, bool]  # The judge's verdict, and whether it decided the trial.
Key = tuple[str, int]  # A case's id, and a trial's index.

_GAP = 5  # A label that comes after more unlabelled trials than this was picked by hand, not drawn.


def key_of(rating: Rating, cases: Sequence[CaseRecord]) -> Key:
    return cases[rating.case].id, rating.trial


def strata_of(ratings: list[Rating], cases: Sequence[CaseRecord], seed: int) -> dict[Stratum, list[Rating]]:
    """Group ratings into strata, each in a seeded random order. Held-out cases are left out."""
    strata: dict[Stratum, list[Rating]] = {}
    for one in sorted(ratings, key=lambda one: digest(["label", seed, *key_of(one, cases)])):
        if not cases[one.case].holdout:
            strata.setdefault((one.passed, one.decisive), []).append(one)
    return strata


def drawn(stratum: Sequence[Rating], labelled: Container[Key], cases: Sequence[CaseRecord]) -> list[Rating]:
    """Return the labelled trials that make a random sample of the stratum."""
    sample, gap = [], 0
    for one in stratum:
        if key_of(one, cases) in labelled:
            sample.append(one)
            gap = 0
        elif (gap := gap + 1) > _GAP:
            break
    return sample
