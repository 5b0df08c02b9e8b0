"""What the public functions return: `Run`, `Comparison` and `BaselineUpdate`."""

import os
from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from nofluke.core.errors import NoflukeError, missing_extra
from nofluke.core.results import Verdict, user_usage
from nofluke.files.columns import Columns
from nofluke.reports.documents import FORMAT
from nofluke.reports.objects import (
    CaseSummary,
    CheckSummary,
    FinishedTrial,
    Intervals,
    RunReader,
    StoredTrials,
)
from nofluke.store.store import store_path

if TYPE_CHECKING:
    import pandas

    from nofluke.analysis.comparison import SnapshotComparison

FilePath = str | os.PathLike[str]


class Location(NamedTuple):
    """What it takes to open a run."""

    name: str  # Anything that names a run, including a file.
    store: Path
    columns: Columns | None = None


class Run:
    """The result of a run. Held-out cases count in its totals, but are not among its cases or trials."""

    def __init__(
        self,
        document: dict[str, Any],
        store: Path,
        readers: Sequence[RunReader] = (),
        file: Location | None = None,
    ) -> None:
        """There is a reader for each variant, or none for a dry run. `file` is the one it was read from."""
        self._document, self._store, self._readers, self._file = document, store, readers, file

    @property
    def runs(self) -> list["Run"]:
        """The run of each variant, if several ran. Otherwise a list of just this run."""
        documents = enumerate(self._document.get("runs", []))
        return [Run(document, self._store, self._readers[at : at + 1]) for at, document in documents] or [
            self
        ]

    @property
    def winner(self) -> "Run | None":
        """The run of the variant that won a race. None after a tie, and if this is no finished race."""
        winner = self._document.get("race", {}).get("winner")
        return next(run for run in self.runs if run.variant == winner) if winner else None

    @property
    def tied(self) -> list["Run"]:
        """The runs of the variants that tied in a race, highest rate first. Empty if there was no tie."""
        by_variant = {run.variant: run for run in self.runs}
        return [by_variant[variant] for variant in self._document.get("race", {}).get("tied", [])]

    @property
    def id(self) -> str | None:
        """The run's id in the store. None for a dry run, and for several variants together."""
        return self._document.get("run")

    @property
    def variant(self) -> str | None:
        """The name of the variant that ran. None if there was none, or there were several."""
        return self._document.get("variant")

    @property
    def verdict(self) -> Verdict:
        return self._document["verdict"]  # type: ignore[no-any-return]

    @property
    def reason(self) -> str:
        """Why the verdict is what it is, in one sentence."""
        return str(self._document["reason"])

    @property
    def pass_rate(self) -> float | None:
        """The mean of the cases' rates. None if no trial ran, and for several variants together."""
        return self._document.get("pass_rate", {}).get("value")  # type: ignore[no-any-return]

    @property
    def intervals(self) -> Intervals | None:
        """The 95% intervals of `pass_rate`, or None where that is None."""
        rate = self._readers[0].summary.rate if len(self._readers) == 1 else None
        return Intervals(rate.these_cases, rate.similar_cases) if rate else None

    @property
    def cost(self) -> float | None:
        """The agent's cost in US dollars, over all variants. None if any trial's is unknown, or none ran."""
        return _total([reader.summary.cost for reader in self._readers])

    @property
    def user_cost(self) -> float | None:
        """The simulated user's cost, which is no part of `cost`. None if it is unknown, or there was none."""
        usages = (user_usage(reader.summary.tallies) for reader in self._readers)
        return _total([usage.cost for usage in usages if usage])

    @cached_property
    def cases(self) -> list[CaseSummary]:
        """The cases in the suite's order, one variant after another."""
        return [case for reader in self._readers for case in reader.cases()]

    @cached_property
    def trials(self) -> Sequence[FinishedTrial]:
        """The finished trials, in the order of `cases`. Each is read from the store when it is asked for."""
        return StoredTrials(self._readers)

    @cached_property
    def checks(self) -> dict[str, CheckSummary]:
        """Each check's rates, by name. Empty for several variants together, as each has its own."""
        return self._readers[0].checks() if len(self._readers) == 1 else {}

    def to_dict(self) -> dict[str, Any]:
        """Return what `nofluke run --json` prints."""
        return deepcopy(self._document)

    def to_pandas(self) -> "pandas.DataFrame":
        """Return a row for each of `trials`, with `expected`, `meta` and each check's result."""
        try:
            from nofluke.reports.frames import trials_frame
        except ModuleNotFoundError as error:
            if error.name != "pandas":
                raise
            raise missing_extra("to_pandas()", "pandas") from None
        return trials_frame(self._readers)

    def __bool__(self) -> bool:
        """True only if it passed, so that `assert nofluke.run(suite)` cannot be green by accident."""
        return self.verdict == "passed"

    def __repr__(self) -> str:
        return f"<Run {self.id} {self.verdict}: {self.reason}>"

    def _repr_html_(self) -> str:
        from nofluke.reports.pages.notebook import dry_run_html, runs_html

        if not self._readers:
            return dry_run_html([one._document for one in self.runs])
        return runs_html([reader.summary for reader in self._readers])


def _total(costs: list[float | None]) -> float | None:
    return round(sum(filter(None, costs), 0.0), 12) if costs and None not in costs else None


def located(run: Run | FilePath, store: FilePath | None) -> Location:
    """Return where one run is. A `Run` knows its own store, so `store` applies only to a name."""
    if not isinstance(run, Run):
        if not isinstance(run, str | os.PathLike):
            problem = f"a {type(run).__name__} does not name a run"
            raise NoflukeError(problem, "pass a Run, a run's id or name, or a file's path")
        return Location(os.fspath(run), store_path(store))
    if run.id is None:
        fix = "pass one that ran, or one of its `.runs`"
        raise NoflukeError("this Run is a dry run, or holds several variants", fix)
    return run._file or Location(run.id, run._store)


class Comparison:
    """The result of comparing a new run with an old one."""

    def __init__(self, comparison: "SnapshotComparison") -> None:
        from nofluke.reports.comparison_documents import comparison_document

        self._comparison, self._document = comparison, {"format": FORMAT, **comparison_document(comparison)}

    @property
    def verdict(self) -> Literal["better", "worse", "no_clear_difference", "undecided"]:
        return self._document["verdict"]  # type: ignore[no-any-return]

    @property
    def reason(self) -> str:
        return str(self._document["reason"])

    @property
    def p(self) -> float | None:
        """The two-sided p-value of the overall test. None if no case was compared."""
        return self._document["p"]  # type: ignore[no-any-return]

    @property
    def regressed(self) -> list[str]:
        return list(self._document["regressed"])

    @property
    def improved(self) -> list[str]:
        return list(self._document["improved"])

    def to_dict(self) -> dict[str, Any]:
        """Return what `nofluke compare --json` prints."""
        return deepcopy(self._document)

    def __bool__(self) -> bool:
        """True where the command would exit with 0."""
        return self.verdict in ("better", "no_clear_difference")

    def __repr__(self) -> str:
        return f"<Comparison {self.verdict}: {self.reason}>"

    def _repr_html_(self) -> str:
        from nofluke.reports.pages.notebook import comparison_html

        return comparison_html(self._comparison)


class BaselineUpdate:
    """What `accept` changed in a baseline, or would change."""

    def __init__(self, document: dict[str, Any]) -> None:
        self._document = document

    @property
    def saved(self) -> bool:
        """Whether the file was written."""
        return bool(self._document["saved"])

    @property
    def reason(self) -> str:
        """What was done, in a sentence or two."""
        return str(self._document["reason"])

    @property
    def calls(self) -> int:
        """The calls to the agent that it made, or for a dry run would make."""
        return int(self._document["calls"])

    @property
    def changes(self) -> dict[str, str]:
        """How each changed case changed, such as "new" or "edited", by id. Held-out cases are left out."""
        return {change["id"]: change["change"] for change in self._document["changes"]}

    @property
    def warnings(self) -> list[str]:
        return list(self._document["warnings"])

    def to_dict(self) -> dict[str, Any]:
        """Return what `nofluke accept --json` prints."""
        return deepcopy(self._document)

    def __bool__(self) -> bool:
        """True only if the baseline is now up to date, so never for a dry run."""
        return self._document["complete"] and not self._document["dry_run"]

    def __repr__(self) -> str:
        return f"<BaselineUpdate: {' Warning: '.join([self.reason, *self.warnings])}>"
