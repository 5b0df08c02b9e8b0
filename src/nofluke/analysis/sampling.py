"""Which of a judge's verdicts a person should check, and how much each label then weighs.

The verdicts are split into strata, each in a fixed random order, and are offered from each stratum
in turn. So a judge's rare failures are checked as often as its many passes, and any number of
labels is a fair sample.
"""

from collections.abc import Container, Sequence
from itertools import chain, zip_longest

from nofluke.analysis.ratings import Rating
from nofluke.core.data import digest
from nofluke.core.results import CaseRecord

Stratum = tuple[bool | None, bool]  # The judge's verdict, and whether it decided the trial.
Key = tuple[str, int]  # A case's id, and a trial's index.

_GAP = 5  # A label that lies beyond this many unlabelled trials was not drawn, but picked.


def key_of(said: Rating, cases: Sequence[CaseRecord]) -> Key:
    return cases[said.case].id, said.trial


def strata_of(said: Sequence[Rating], cases: Sequence[CaseRecord], seed: int) -> dict[Stratum, list[Rating]]:
    """Held-out cases are left out, since nobody is to read them."""
    strata: dict[Stratum, list[Rating]] = {}
    for one in sorted(said, key=lambda one: digest(["label", seed, *key_of(one, cases)])):
        if not cases[one.case].holdout:
            strata.setdefault((one.passed, one.decisive), []).append(one)
    return strata


def offered(strata: dict[Stratum, list[Rating]], cases: Sequence[CaseRecord]) -> list[Rating]:
    """Shuffled within blocks, or the order would give the judge's verdict away."""
    rounds = [[one for one in row if one] for row in zip_longest(*strata.values())]
    blocks = (list(chain(*rounds[start : start + 5])) for start in range(0, len(rounds), 5))
    return [one for block in blocks for one in sorted(block, key=lambda one: digest(key_of(one, cases)))]


def drawn(stratum: Sequence[Rating], labelled: Container[Key], cases: Sequence[CaseRecord]) -> list[Rating]:
    """The labelled trials that make a random sample of the stratum."""
    sample, gap = [], 0
    for one in stratum:
        gap = 0 if key_of(one, cases) in labelled else gap + 1
        if gap > _GAP:
            break
        sample += [] if gap else [one]
    return sample


def weights_of(
    strata: dict[Stratum, list[Rating]], labelled: Container[Key], cases: Sequence[CaseRecord]
) -> dict[Key, float]:
    """How many trials each drawn label stands for. Any other label stands for its own trial alone."""
    weights: dict[Key, float] = {}
    for stratum in strata.values():
        sample = drawn(stratum, labelled, cases)
        picked = sum(key_of(one, cases) in labelled for one in stratum) - len(sample)
        weights |= {key_of(one, cases): (len(stratum) - picked) / len(sample) for one in sample}
    return weights
