"""Works out how many trials each case gets, and whether that is enough for the gate."""

from collections.abc import Sequence

from nofluke.agents.recorded import Recording
from nofluke.core import limits
from nofluke.core.case import KIND_TRIALS, Case
from nofluke.core.data import count
from nofluke.core.errors import NoflukeError
from nofluke.core.gate import Gate
from nofluke.core.parts import Workspace
from nofluke.core.plan import PlannedCase, Selection
from nofluke.core.suite import DEFAULT_TRIALS, Suite
from nofluke.files.text import shown
from nofluke.loading.suites import LoadedSuite
from nofluke.stats.decision import MOST_TRIALS


def trials_for(case: Case, suite: Suite, selection: Selection, recording: Recording | None) -> int:
    """Return the number of trials of a case. With `trials: auto`, a baseline may lower it later."""
    for_kind, forced = KIND_TRIALS[case.kind] if case.kind else 1, selection.forced_trials
    if recording is None:
        trials = selection.trials or suite.trials or DEFAULT_TRIALS
        if not isinstance(trials, int):  # Enough for this run to make a good baseline.
            trials = max([MOST_TRIALS, *_ks_for(case, suite.gate).values()])
        return forced or max(trials, for_kind)
    if case.id not in recording.cases:  # It gets as many ungraded trials as its gates need.
        return max([min(for_kind, forced or for_kind), *_ks_for(case, suite.gate).values()])
    rows = len(recording.cases[case.id].row_ids)
    return min(rows, forced or rows)


def fewest_trials(planned: PlannedCase, gate: Gate) -> int:
    """Return how many trials a case needs for its kind, gates, variations and pairwise checks."""
    needed = [len(planned.variations), *_ks_for(planned.case, gate).values()]
    if planned.case.kind:
        needed.append(KIND_TRIALS[planned.case.kind])
    if any(question.against for check in planned.checks for question in check.questions):
        needed.append(DEFAULT_TRIALS)
    return max(needed)


def validate_trials(
    cases: Sequence[PlannedCase], loaded: LoadedSuite, selection: Selection, workspace: Workspace
) -> None:
    """Refuse too few trials for the gate, or too many for one run. Warn where they will prove little."""
    gate = loaded.suite.gate
    for planned in cases:
        if planned.case.kind or planned.case.tags or gate.pass_at_k or gate.pass_all_k:
            _refuse_too_few(planned, loaded, selection.forced_trials)
    if (total := sum(planned.trials for planned in cases)) > limits.RUN_TRIALS:
        problem = f"{count(len(cases), 'case')} come to {total:,} trials"
        fix, place = "run fewer trials or fewer cases", loaded.place("trials")
        raise NoflukeError(f"{problem}, over the limit of {limits.RUN_TRIALS:,}", fix, place)
    if any(planned.trials == 1 for planned in cases):
        workspace.warn("with 1 trial, a case that is flaky cannot be told from one that is sound or broken")
    for kind, usual in KIND_TRIALS.items():
        fewest = min((planned.trials for planned in cases if planned.case.kind == kind), default=usual)
        if fewest < usual:
            cut = f"--trials cut the {kind} cases from {usual} trials to {fewest}"
            workspace.warn(f"{cut}, so they prove less")
    if short := next((planned for planned in cases if len(planned.variations) > planned.trials), None):
        name = "a held-out case" if short.case.holdout else f"case {short.id}"
        workspace.warn(f"{name} has more variations than trials, so some were not tried")


def warn_of_unused_rows(ids: set[str], recording: Recording, workspace: Workspace) -> None:
    if unused := [case_id for case_id in recording.cases if case_id not in ids]:
        rows = f"{shown(recording.path)} has rows for {count(len(unused), 'case')}"
        workspace.warn(f"{rows} that the suite lacks, such as {unused[0]}; they were not graded")


def _refuse_too_few(planned: PlannedCase, loaded: LoadedSuite, forced: int | None) -> None:
    kind, has = planned.case.kind, f"case {planned.id!r} has {count(planned.trials, 'trial')}"
    if kind and planned.trials < min(KIND_TRIALS[kind], forced or KIND_TRIALS[kind]):
        fix = f"record more rows, or accept fewer with --trials {planned.trials}"
        raise NoflukeError(f"{has}, but a {kind} case needs {KIND_TRIALS[kind]}", fix, loaded.place("agent"))
    for keys, k in _ks_for(planned.case, loaded.suite.gate).items():
        if planned.trials < k:
            fix = f"run at least {k} trials, or lower k"
            raise NoflukeError(f"{keys[-1]} has k = {k}, but {has}", fix, loaded.place("gate", *keys))


def _ks_for(case: Case, gate: Gate) -> dict[tuple[str, ...], int]:
    """Return the `k` of each pass@k or pass^k threshold on a case, by the threshold's keys in the gate."""
    sections = [((), gate), *((("tags", tag), gate.tags[tag]) for tag in case.tags if tag in gate.tags)]
    return {
        (*keys, name): threshold.k
        for keys, thresholds in sections
        for name in ("pass_at_k", "pass_all_k")
        if (threshold := getattr(thresholds, name))
    }
