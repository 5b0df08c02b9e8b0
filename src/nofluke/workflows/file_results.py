"""Reads a file of outcomes, another tool's results or a baseline file as if it were a stored run."""

from pathlib import Path

from nofluke.analysis.summary import Summary
from nofluke.core.results import CaseRecord, RunRecord, Sums, Tallies, Tally
from nofluke.files.columns import Columns
from nofluke.loading.baseline_file import read_baseline
from nofluke.loading.other_tools import find_results
from nofluke.loading.outcomes import read_outcomes
from nofluke.reports.result import Result
from nofluke.stats.means import Sample
from nofluke.store.store import Store
from nofluke.store.writer import TrialWriter


def store_outcomes(wanted: str, store: Store, columns: Columns | None) -> RunRecord:
    """Add a file of outcomes, or another tool's results, to a temporary store as one run."""
    cases: list[CaseRecord] = []
    if found := find_results(wanted):
        from nofluke.loading.other_tools.trials import read_results

        run, trials = read_results(found, cases)
    else:
        file = Path(wanted)
        run = RunRecord(id=file.name, suite=file.name.partition(".")[0], finished=True)
        trials = read_outcomes(file, cases, run.warnings, columns)
    store.add_run(run, [])
    with TrialWriter(store, run) as writer:
        for trial in trials:
            writer.add(trial)
    store.update_run(run, enumerate(cases))
    return run


def baseline_result(file: Path, store: Store) -> Result:
    """Return a baseline file as a result that has counts, but no trials."""
    snapshot = read_baseline(file)
    run = RunRecord(id=file.name, suite=str(snapshot.suite), finished=True)
    store.add_run(run, [])
    tallies = []
    for case in snapshot.cases.values():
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
