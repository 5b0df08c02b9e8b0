"""The id and the seed of a trial, which follow from the run's seed, the case and the trial's index."""

from nofluke.core.data import digest
from nofluke.core.trial import Trial

_MASK = 2**64 - 1


def case_key(run_seed: int | None, case_id: str) -> str:
    """Return the hexadecimal key from which the seeds of a case's trials are derived."""
    return digest([run_seed, case_id])


def new_trial(run_id: str, key: str, index: int) -> Trial:
    # The seed has 31 bits, because some APIs accept no more.
    return Trial(f"{run_id}-{key[:10]}-{index}", index, random_bits(key, index) >> 33)


def random_bits(key: str, index: int) -> int:
    """Return 64 bits for one trial. SplitMix64 makes those of neighbouring trials unrelated."""
    number = (int(key, 16) + index) * 0x9E3779B97F4A7C15 & _MASK
    number = (number ^ number >> 30) * 0xBF58476D1CE4E5B9 & _MASK
    number = (number ^ number >> 27) * 0x94D049BB133111EB & _MASK
    return number ^ number >> 31
