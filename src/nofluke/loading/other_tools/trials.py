"""Turns what a reader returns into a run's records, and checks what holds for every tool."""

import shlex
from collections.abc import Iterator
from importlib import import_module

from nofluke.core import limits
from nofluke.core.data import count, quoted
from nofluke.core.errors import NoflukeError, placed
from nofluke.core.results import CaseRecord, RunRecord, TrialRecord
from nofluke.files.text import shown
from nofluke.loading.other_tools import Found
from nofluke.loading.other_tools.records import EXPORT_AGAIN, ToolRun
from nofluke.loading.other_tools.source import Source

_MOST_LISTED = 20


def read_results(found: Found, cases: list[CaseRecord]) -> tuple[RunRecord, Iterator[TrialRecord]]:
    """Return a run and its trials. The run and `cases` are complete once the trials have been read."""
    if len(found.files) > 1:
        ending = f"#{found.choices}" if found.choices else ""
        names = "".join(f"\n    {shlex.quote(shown(file) + ending)}" for file in found.files[-_MOST_LISTED:])
        raise NoflukeError(f"this folder holds {len(found.files):,} runs", f"name one, such as:{names}")
    with placed(shown(found.files[0])):
        source = Source(found.files[0], found.choices)
        read: ToolRun = import_module(f"{__package__}.{found.tool}").read(source)
        source.refuse_unused_choices()
        _check_limits(len(read.planned), max(read.planned.values(), default=0), sum(read.planned.values()))
    run = RunRecord(id=source.label, suite=read.suite)
    return run, _trials(source, read, run, cases)


def _trials(source: Source, read: ToolRun, run: RunRecord, cases: list[CaseRecord]) -> Iterator[TrialRecord]:
    positions: dict[str, int] = {}
    seen = set()
    with placed(shown(source.path)):
        for case, key, result, trace in read.trials:
            position = positions.setdefault(case.id, len(cases))
            if position == len(cases):
                cases.append(case)
            if (position, key) in seen:
                raise NoflukeError(f"it holds one trial of case {quoted(case.id)} twice", EXPORT_AGAIN)
            seen.add((position, key))
            index = cases[position].trials
            cases[position].trials += 1
            _check_limits(len(cases), index + 1, len(seen))
            yield TrialRecord(position, index, 0, *result, trace)
        if not cases:
            why = f" ({read.unfinished})" if read.unfinished else ""
            raise NoflukeError(
                f"it holds no results{why}", "run the tool again, and let it record each trial"
            )
    cases += [CaseRecord(id=case_id, trials=0) for case_id in read.planned if case_id not in positions]
    missing = _add_missing_trials(cases, read)
    run.warnings += read.warnings
    if why_unfinished := read.unfinished or missing:
        run.warnings.append(f"these results are not whole: {why_unfinished}")
    run.finished = not why_unfinished


def _add_missing_trials(cases: list[CaseRecord], read: ToolRun) -> str | None:
    """Raise each case's trials to what was planned. If any were missing, say so."""
    least = max(case.trials for case in cases) if read.is_even else 0
    planned = {case.id: max(read.planned.get(case.id, 0), least) for case in cases}
    short = [case for case in cases if case.trials < planned[case.id]]
    for case in short:
        case.trials = planned[case.id]
    return f"trials are missing from {count(len(short), 'case')}, such as {short[0].id}" if short else None


def _check_limits(cases: int, case_trials: int, run_trials: int) -> None:
    for size, limit, what in (
        (cases, limits.CASES, "cases"),
        (case_trials, limits.TRIALS, "trials of one case"),
        (run_trials, limits.RUN_TRIALS, "trials"),
    ):
        if size > limit:
            raise NoflukeError(f"it has over {limit:,} {what}", "use fewer")
