"""What `nofluke keep` did."""

from dataclasses import dataclass
from pathlib import Path


@dataclass
class Kept:
    id: str  # In the suite.
    suite: Path
    added: bool  # False if it was there already.
    warnings: list[str]
