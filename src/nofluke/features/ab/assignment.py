"""Assigning a unit to an arm. This runs in production, so it imports very little."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from uuid import UUID

from nofluke.core.errors import NoflukeError


def assign(unit_id: str | int | UUID, experiment: str, weights: Mapping[str, float] | Sequence[str]) -> str:
    """Return the unit's arm. It is the same in every process and release, whatever the arms' order.

    `weights` is a mapping such as `{"control": 90, "new": 10}`, or a list of names for an even split.
    Adding an arm, or raising its weight, moves units only into that arm.
    """
    if isinstance(unit_id, bool) or not isinstance(unit_id, str | Integral | UUID) or unit_id == "":
        # Every user whose id is None would land in one arm, and an object's text may hold its address.
        raise NoflukeError(f"the unit's id is {unit_id!r}", "pass text, a whole number or a UUID")
    if not isinstance(experiment, str) or not experiment:
        raise NoflukeError(f"the experiment's name is {experiment!r}", "pass some text")

    def rank(arm: str, weight: float) -> float:
        # Weighted rendezvous hashing. Running experiments depend on every bit of this: never change it.
        key = f"{experiment}\n{arm}\n{unit_id}".encode(errors="surrogatepass")
        draw = int(hashlib.sha256(key).hexdigest()[:13], 16)
        return -math.log((draw + 0.5) / 2**52) / weight

    return min((rank(arm, weight), arm) for arm, weight in _checked(weights).items() if weight)[1]


def _checked(weights: Mapping[str, float] | Sequence[str]) -> Mapping[str, float]:
    if isinstance(weights, list | tuple) and all(isinstance(arm, str) for arm in weights):
        weights = dict.fromkeys(weights, 1)
    if (
        isinstance(weights, Mapping)
        and all(isinstance(arm, str) and arm for arm in weights)
        and all(isinstance(weight, Real) and 0 <= float(weight) < math.inf for weight in weights.values())
        and any(weights.values())
    ):
        return weights
    fix = 'name each arm, with no weight below 0 and at least one above: {"control": 90, "new": 10}'
    raise NoflukeError(f"the weights are {weights!r}", fix)
