"""A run's overview: the few figures that a list of runs shows, without the tallies that they come from.

Adding up a run of very many cases takes seconds. Such a run saves its overview when it ends, together with
its worst cases, so that the viewer has a first page to show at once.
"""

from contextlib import suppress
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Any

from nofluke.analysis.summary import Summary
from nofluke.core.data import clip, text_of
from nofluke.core.errors import NoflukeError
from nofluke.core.media import readable
from nofluke.core.results import StatusCounts, Tally
from nofluke.core.secrets import redact_data
from nofluke.reports.content import RunContent, why
from nofluke.reports.documents import headline
from nofluke.stats import intervals, repeats
from nofluke.store.store import Store

LARGE_RUN = 10_000  # Cases.
FIRST_CASES = 50
_FEW_UNGRADED = 0.1  # Of the trials.


@dataclass
class Overview:
    """Plain JSON data, which is stored under these names."""

    headline: dict[str, Any]
    planned: int
    cases: int
    # The rate of the graded trials, and an interval that holds however the others would have ended.
    graded_rate: tuple[float, tuple[float, float]] | None
    replayed: bool
    warnings: list[str] = field(default_factory=list)
    worst: list[dict[str, Any]] = field(default_factory=list)

    @property
    def outcomes(self) -> StatusCounts:
        return StatusCounts(**{name: n for name, n in self.headline["trials"].items() if name != "total"})


def overview_of(summary: Summary) -> Overview:
    replayed = bool(summary.replay and summary.replay.replayed)
    return Overview(headline(summary), summary.planned, len(summary.tallies), _graded_rate(summary), replayed)


def save_overview(summary: Summary, store: Store) -> None:
    """Save the overview of a large run that has ended, unless a label could yet change its verdict."""
    if len(summary.tallies) < LARGE_RUN or not summary.finished:
        return
    if summary.judges and summary.judges.ratings.given_by("person"):
        return
    overview = overview_of(summary)
    worst = islice(RunContent(summary).cases.items(), FIRST_CASES)
    overview.warnings, overview.worst = summary.warnings, [_case_row(*case) for case in worst]
    summary.run.overview = redact_data(asdict(overview), learn=False)
    with suppress(NoflukeError):  # A full disk must not cost the run its report.
        store.update_run(summary.run)


def _graded_rate(summary: Summary) -> tuple[float, tuple[float, float]] | None:
    """Return None if ungraded trials leave too little to go by.

    While a judge is down, only the trials that fail another check are graded. Their rate is 0%, and says
    nothing of the agent.
    """
    if summary.rate is None:
        return None
    cases = [tally.outcomes for tally in summary.rated]
    if not any(case.ungraded for case in cases):
        return summary.rate.value, summary.rate.these_cases
    whole = sum(cases, StatusCounts())
    if whole.ungraded > max(whole.passed, _FEW_UNGRADED * whole.total):
        return None
    graded = [(case.passed, case.total - case.ungraded) for case in cases if case.ungraded < case.total]
    _, high = intervals.these_cases([(case.passed + case.ungraded, case.total) for case in cases])
    return float(repeats.pass_rate(graded)), (summary.rate.these_cases[0], high)


def _case_row(position: int, tally: Tally) -> dict[str, Any]:
    case = tally.case
    asked = case.description or case.opening or next(iter(case.variations), None)
    return {
        "position": position,
        "id": case.id,
        "tags": case.tags[:5],
        "about": "" if asked is None else clip(text_of(readable(asked)), 200),
        "state": tally.state,
        "why": clip(f"Quarantined: {case.quarantine}" if case.quarantine else why(tally), 200),
        "outcomes": asdict(tally.outcomes),
    }
