"""Counts a file of outcomes for a comparison, which needs none of its trials to be stored."""

from pathlib import Path

from nofluke.analysis.snapshots import RunSnapshot, snapshot_of
from nofluke.core.data import clip
from nofluke.core.results import CaseRecord, RunRecord, Sums, Tallies, Tally, TrialRecord
from nofluke.core.secrets import redact_data
from nofluke.files.columns import Columns
from nofluke.loading.outcomes import count_outcomes
from nofluke.store.tallies import add_trials
from nofluke.workflows.comparisons import commonest_cause, excerpt


class _Counter:
    """Adds up trials by case, and keeps the output of each cause's first trial."""

    def __init__(self) -> None:
        self.cases: list[CaseRecord] = []
        self.tallies: list[Tally] = []
        self.outputs: dict[tuple[int, int], str | None] = {}  # By the case's position and the trial's index.

    def add(self, trial: TrialRecord, times: int) -> None:
        if trial.case == len(self.tallies):
            self.tallies.append(Tally(self.cases[trial.case]))
        tally = self.tallies[trial.case]
        # Every output is blanked, since a secret that one gives away may stand unmarked in another.
        output, causes = trial.trace.output and redact_data(trial.trace.output), len(tally.causes)
        add_trials(tally, trial, times)
        if len(tally.causes) > causes:
            self.outputs[trial.case, trial.index] = excerpt(output)


def outcomes_snapshot(file: Path, columns: Columns | None) -> RunSnapshot:
    """Return the snapshot that the file would have as a stored run."""
    counter = _Counter()
    has_scores = count_outcomes(file, counter.cases, columns, counter.add)
    tallies = counter.tallies
    for tally in tallies:
        tally.causes = dict(sorted(tally.causes.items()))  # The store's order, which settles a tie.
        if not has_scores:
            tally.sums["score"], tally.graded = Sums(), False
    run = RunRecord(id=file.name, suite=file.name, finished=True)
    snapshot = snapshot_of(run, Tallies(tallies, tallies, tallies))
    snapshot.suite = snapshot.run = None
    for position, tally in enumerate(tallies):
        if cause := commonest_cause(tally):
            output = counter.outputs[position, cause.example]
            snapshot.cases[tally.case.id].failure = {"reason": clip(cause.reason, 300), "output": output}
    return snapshot
