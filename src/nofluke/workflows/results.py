"""Reading results. Every command gets them here, from the store, so no two can disagree."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Literal

from nofluke.analysis.baseline_entries import baseline_of
from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.gated import GatedComparison, RunComparison
from nofluke.analysis.judges import Judges
from nofluke.analysis.pairwise import pairwise_result
from nofluke.analysis.ratings import Ratings, ratings_in
from nofluke.analysis.snapshots import RunSnapshot, snapshot_of
from nofluke.analysis.summary import Summary
from nofluke.core.data import clip, text_of
from nofluke.core.errors import NoflukeError
from nofluke.core.results import CaseRecord, RunRecord, Sums, Tallies, Tally
from nofluke.files.columns import Columns
from nofluke.files.text import format_of
from nofluke.loading.baseline_file import read_baseline
from nofluke.loading.outcomes import read_outcomes
from nofluke.loading.run_kinds import handler_for
from nofluke.reports.result import Result
from nofluke.stats.means import Sample
from nofluke.store.labels import labels_of
from nofluke.store.store import Store
from nofluke.store.tallies import tallies_of
from nofluke.store.trials import grades_of, one_trial, seconds_of
from nofluke.store.writer import TrialWriter

_OUTCOME_FORMATS = (".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx")


def is_outcome_file(wanted: str) -> bool:
    return format_of(Path(wanted)) in _OUTCOME_FORMATS


def is_baseline_file(wanted: str) -> bool:
    return format_of(Path(wanted)) == ".json"


def refuse_unused_columns(columns: Columns | None, *named: str | None) -> None:
    """Refuse `--columns` unless one of the named runs is a file of outcomes."""
    if columns and not any(wanted and is_outcome_file(wanted) for wanted in named):
        fix = "leave it out; a suite's own files take `columns:` beside `file:` or `recorded:`"
        raise NoflukeError("--columns is for a file of outcomes, and none was named", fix)


def result_of(store: Store, run: RunRecord) -> Result:
    tallies = tallies_of(store, run)
    cases = [tally.case for tally in tallies.whole]
    questions, judges = ratings_of(store, run, cases), None
    if any(case.questions for case in cases):
        judges = Judges(run, tallies.fixed, questions, labels_of(store, run))
    baseline, first = baseline_of(run, tallies), None
    if run.variants_run > 1 and not run.is_first_variant:
        rival = store.find_run(run.reference_run or run.group[0])
        first = snapshot_with_examples(store, rival, tallies_of(store, rival))
    side = snapshot_with_examples(store, run, tallies, questions) if baseline or first else None

    def against(
        other: RunSnapshot | None, kind: Literal["baseline", "variant"], among: int
    ) -> GatedComparison | None:
        if other is None or side is None:
            return None
        pairwise = pairwise_result(kind, questions.all(), cases, among)
        return GatedComparison(other, side, among=among, pairwise=pairwise)

    against_baseline = against(baseline, "baseline", run.variants_run)
    against_first: SnapshotComparison | None = against(first, "variant", run.variants_run - 1)
    rules = handler_for(run)
    if first and side:
        against_first = rules.compare(first, side) or against_first
    return Result(
        Summary(run, tallies, seconds_of(store, run), against_baseline, against_first, judges, rules), store
    )


def ratings_of(store: Store, run: RunRecord, cases: Sequence[CaseRecord]) -> Ratings:
    return ratings_in(cases, grades_of(store, run) if any(case.questions for case in cases) else ())


def one_run(store: Store, wanted: str) -> RunRecord:
    """Not a name that stands for several variants."""
    run = store.find_run(wanted)
    if run.group and wanted not in (run.id, run.variant):
        choices = ", ".join(f"{store.find_run(run_id).variant} ({run_id})" for run_id in run.group)
        raise NoflukeError(f"{wanted} is a run of several variants", f"name one of them: {choices}")
    return run


def judge_identity(record: dict[str, Any], questions: Ratings) -> dict[str, Any] | None:
    """Return what a comparison knows a judge by, or None if it was never asked."""
    known = {key: record[key] for key in ("name", "fingerprint", "content") if key in record}
    return known | {"models": questions.models} if questions.given_by("judge") else None


def snapshot_with_examples(
    store: Store, run: RunRecord, tallies: Tallies, questions: Ratings | None = None
) -> RunSnapshot:
    side = snapshot_of(run, tallies)
    if run.judge is not None:
        questions = questions or ratings_of(store, run, [tally.case for tally in tallies.whole])
        side.judge = judge_identity(run.judge, questions)
    for position, tally in enumerate(tallies.whole):
        if any(question.by == "judge" for question in tally.case.questions):
            side.cases[tally.case.id].judge = side.judge
        causes = [cause for (status, _), cause in tally.causes.items() if status != "ungraded"]
        if causes and not tally.case.holdout:
            cause = max(causes, key=lambda cause: cause.trials)
            trial = one_trial(store, run, position, cause.example)
            output = (
                clip(text_of(trial.trace.output), 300) if trial and trial.trace.output is not None else None
            )
            side.cases[tally.case.id].failure = {"reason": clip(cause.reason, 300), "output": output}
    return side


@contextmanager
def open_results(wanted: str, path: Path, columns: Columns | None = None) -> Iterator[list[Result]]:
    """A stored run, by id, name or `latest`, or a file. Variants that ran together come together."""
    refuse_unused_columns(columns, wanted)
    if is_outcome_file(wanted) or is_baseline_file(wanted):
        with Store(None) as store:
            file = Path(wanted)
            yield [_outcomes(file, store, columns) if is_outcome_file(wanted) else _baseline(file, store)]
        return
    with Store(path) as store:
        run = store.find_run(wanted)
        together = run.group if run.group and wanted not in (run.id, run.variant) else [run.id]
        yield [result_of(store, store.find_run(run_id)) for run_id in together]


@contextmanager
def open_result(wanted: str, path: Path, columns: Columns | None = None) -> Iterator[Result]:
    with open_results(wanted, path, columns) as results:
        if len(results) > 1:
            one_run(results[0].store, wanted)
        yield results[0]


def open_snapshot(wanted: str, path: Path, columns: Columns | None) -> AbstractContextManager[Result]:
    """Open one side of a comparison. `columns` may be meant for the other side alone."""
    return open_result(wanted, path, columns if is_outcome_file(wanted) else None)


def compare(
    before: str, after: str, paths: tuple[Path, Path], columns: Columns | None = None
) -> SnapshotComparison:
    refuse_unused_columns(columns, before, after)
    sides, selected = [], False
    for wanted, path in zip((before, after), paths, strict=True):
        if is_baseline_file(wanted):
            sides.append(read_baseline(Path(wanted)))
            continue
        with open_snapshot(wanted, path, columns) as result:
            sides.append(snapshot_with_examples(result.store, result.summary.run, result.summary.all_tallies))
            selection = result.summary.run.selection
            selected |= bool(selection.get("cases") or selection.get("tags"))
        if is_outcome_file(wanted):
            sides[-1].suite = sides[-1].run = None
    if (
        sides[0].run
        and sides[0].run == sides[1].run
        and "latest" in (before, after)
        and not is_baseline_file(before)
    ):
        raise NoflukeError(f"{before} and {after} are one run", "name two; `nofluke history` lists them")
    return RunComparison(sides[0], sides[1], selected=selected)


def _outcomes(file: Path, store: Store, columns: Columns | None) -> Result:
    run = RunRecord(id=file.name, suite=file.name.partition(".")[0], finished=True)
    cases: list[CaseRecord] = []
    store.add_run(run, [])
    with TrialWriter(store, run) as writer:
        for trial in read_outcomes(file, cases, run.warnings, columns):
            writer.add(trial)
    store.update_run(run, enumerate(cases))
    return result_of(store, run)


def _baseline(file: Path, store: Store) -> Result:
    """It has counts, but no trials."""
    side = read_baseline(file)
    run = RunRecord(id=file.name, suite=str(side.suite), finished=True)
    store.add_run(run, [])
    tallies = []
    for case in side.cases.values():
        tally = Tally(CaseRecord(id=case.id, trials=case.outcomes.total, holdout=case.holdout), case.outcomes)
        tally.sums |= {name: _sums(sample) for name, sample in case.samples.items()}
        if not case.holdout:  # The file does not name a held-out case's checks.
            tally.case.checks, tally.patterns = [check.name for check in case.checks], dict(case.patterns)
            tally.check_values = {at: _sums(one.values) for at, one in enumerate(case.checks) if one.values}
        tallies.append(tally)
    return Result(Summary(run, Tallies(tallies, tallies, tallies), []), store)


def _sums(sample: Sample) -> Sums:
    size, mean, squares = sample
    return Sums(size, size * mean, squares + size * mean**2)
