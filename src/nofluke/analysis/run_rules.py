"""How a run is judged and reported, for the kinds of run that differ from an ordinary one."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from nofluke.analysis.gates import GateResult
from nofluke.core.results import RunRecord

if TYPE_CHECKING:
    from rich.text import Text

    from nofluke.analysis.comparison import SnapshotComparison
    from nofluke.analysis.snapshots import RunSnapshot
    from nofluke.analysis.summary import Summary


class JointReport(NamedTuple):
    """One report on several runs that answer one question. Its verdict is that of the last run."""

    json_keys: dict[str, Any]  # Added at the top of the JSON document.
    lines: Callable[[bool], Iterable["Text"]]  # Returns the terminal's lines, given `verbose`.


class RunRules:
    """The rules of an ordinary run. A feature overrides them in its `RunHandler` (loading/run_kinds.py)."""

    # True if the feature makes the variants, so that the suite file does not define them. The first
    # variant is then only a control, and is held to no gate.
    own_variants = False
    # True if the first variant takes a baseline's place. The run is then reported alone, without it.
    first_is_baseline = False

    def __init__(self, run: RunRecord) -> None:
        self.run = run

    def compare(self, first: "RunSnapshot", this: "RunSnapshot") -> "SnapshotComparison | None":
        """Return this run's comparison with the first variant, or None to use the usual one."""
        return None

    def gate_results(self) -> list[GateResult]:
        """Return results that count towards the verdict, before those of the suite's gate."""
        return []

    def joint_report(self, summaries: Sequence["Summary"]) -> JointReport | None:
        """Return one report on `summaries`, of which this run is the last, or None to report each."""
        return None
