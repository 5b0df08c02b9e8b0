"""The data behind the grid of outputs: a row for each case, and a column for each variant or run."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from nofluke.analysis.snapshots import CaseStats
from nofluke.core.data import text_of
from nofluke.core.fingerprints import same_content
from nofluke.core.results import STATES, CaseRecord, Tally, TrialRecord
from nofluke.reports.pages.runs import RunView

_SAMPLED = 10  # A case's first trials, among which its different outputs are counted.
_ANSWERS = 3  # Shown in one cell.


class Cell(NamedTuple):
    view: RunView | None  # None for a baseline, whose trials have no pages.
    position: int
    passed: int
    trials: int
    state: str
    answers: list[TrialRecord]  # With different outputs: a failure if it has one, and then the commonest.
    saved: list[Any]  # A baseline's outputs, where it has no trials.
    is_edited: bool = False  # Its input or its expected value is not the one that the row shows.


class GridRow(NamedTuple):
    case: CaseRecord
    tallies: list[Tally | None]  # By run.
    earlier: CaseStats | None  # In the baseline, if that has a column.

    @property
    def facets(self) -> list[str]:
        counts = [one.outcomes for one in (*self.tallies, self.earlier) if one]
        rates = {outcomes.passed / outcomes.total for outcomes in counts if outcomes.total}
        has_passed = all(tally.state == "passed" for tally in self.tallies if tally)
        return ["passed" if has_passed else "failing", *(["differs"] if len(rates) > 1 else [])]


class GridView:
    def __init__(self, views: Sequence[RunView]) -> None:
        self.views = list(views)
        # Each variant has a baseline of its own, so only a run that stands alone gets a column for one.
        self.baseline = views[0].kept_from if len(views) == 1 else None

    @cached_property
    def rows(self) -> list[GridRow]:
        """Return the cases that no run holds out, worst first."""
        hidden = {
            tally.case.id for view in self.views for tally in view.summary.tallies if tally.case.holdout
        }
        earlier = self.baseline.cases if self.baseline else {}
        rows: dict[str, GridRow] = {}
        for column, view in reversed(list(enumerate(self.views))):
            for tally in view.content.cases.values():
                if (case := tally.case).id in hidden:
                    continue
                if case.id not in rows:
                    rows[case.id] = GridRow(case, [None] * len(self.views), earlier.get(case.id))
                rows[case.id].tallies[column] = tally
        return sorted(
            rows.values(), key=lambda row: min(STATES.index(one.state) for one in row.tallies if one)
        )

    @property
    def labels(self) -> list[str]:
        """Return the name of each column."""
        return [one.label for one in (self.baseline, *self.views) if one]

    def search(self, text: str, only: Iterable[str] = ()) -> list[GridRow]:
        """Return the rows whose id, tags or input have every word, with an exact id first."""
        words, facets, rows = text.lower().split(), set(only), self.rows
        if facets:
            rows = [row for row in rows if facets.issubset(row.facets)]
        if words:
            rows = [row for row in rows if all(word in _searched(row.case) for word in words)]
            rows.sort(key=lambda row: row.case.id.lower().split() != words)
        return rows

    def cells(self, row: GridRow) -> list[Cell | None]:
        cells = [_cell(view, row.case) for view in self.views]
        return [_baseline_cell(self.views[0], row), *cells] if self.baseline else cells


def _searched(case: CaseRecord) -> str:
    return " ".join([case.id, *case.tags, text_of(case.variations[:1])]).lower()


def _cell(view: RunView, shown: CaseRecord) -> Cell | None:
    if (position := view.positions.get(shown.id)) is None:
        return None
    tally, statuses = view.summary.tallies[position], view.statuses[position]
    outcomes, saved = tally.outcomes, []
    failures = [cause.example for cause in sorted(tally.causes.values(), key=lambda cause: -cause.trials)]
    indexes = dict.fromkeys([*failures[:1], *islice(statuses, _SAMPLED)])
    trials = [trial for index in indexes if (trial := view.result.trial(position, index))]
    owner: RunView | None = view
    if not statuses and not view.run.started and (kept := view.result.kept()):  # It is a baseline file.
        owner, trials, saved = None, kept.trials(tally.case)[:_SAMPLED], kept.outputs(tally.case)
    is_edited = not same_content(tally.case.fingerprints, shown.fingerprints)
    answers = _answers(trials)
    return Cell(owner, position, outcomes.passed, outcomes.total, tally.state, answers, saved, is_edited)


def _baseline_cell(view: RunView, row: GridRow) -> Cell | None:
    if row.earlier is None or (kept := view.result.kept()) is None:
        return None
    passed, trials = row.earlier.outcomes.passed, row.earlier.outcomes.total
    state = {0: "broken", trials: "passed"}.get(passed, "flaky")
    answers, saved = _answers(kept.trials(row.case)[:_SAMPLED]), kept.outputs(row.case)
    is_edited = not same_content(row.earlier.fingerprints, row.case.fingerprints)
    return Cell(None, 0, passed, trials, state, answers, saved, is_edited)


def _answers(trials: list[TrialRecord]) -> list[TrialRecord]:
    first: dict[tuple[str, str], TrialRecord] = {}
    times: Counter[tuple[str, str]] = Counter()
    for trial in trials:
        key = trial.status, text_of([trial.trace.output, trial.trace.error, trial.trace.files])
        first.setdefault(key, trial)
        times[key] += 1
    answers = [first[key] for key, _ in times.most_common()]
    failure = next((answer for answer in answers if answer.status != "passed"), None)
    # After a failure, a pass says more than another failure does.
    answers.sort(key=lambda answer: (answer is not failure, answer.status != "passed"))
    return answers[:_ANSWERS]
