"""How many trials each case gets, and whether the gate can be judged on them."""

from collections.abc import Iterator, Sequence

from nofluke.agents.recorded import Recording
from nofluke.core import limits
from nofluke.core.case import KIND_TRIALS, Case
from nofluke.core.data import count
from nofluke.core.errors import NoflukeError, suggest
from nofluke.core.gate import Gate
from nofluke.core.parts import Workspace
from nofluke.core.plan import PlannedCase
from nofluke.core.suite import DEFAULT_TRIALS
from nofluke.files.text import shown
from nofluke.loading.suites import LoadedSuite
from nofluke.stats.decision import MOST_TRIALS


def trials_for(case: Case, loaded: LoadedSuite, asked: int | str | None, recording: Recording | None) -> int:
    """`asked` is `--trials`. Where `auto` has no baseline to work from, the run should make a good one."""
    least, forced = KIND_TRIALS[case.kind] if case.kind else 1, asked if isinstance(asked, int) else None
    if recording is None:
        usual = asked or loaded.suite.trials or DEFAULT_TRIALS
        needed = [MOST_TRIALS, *(k for _, k in _thresholds_at_k(loaded.suite.gate, case))]
        return forced or max(usual if isinstance(usual, int) else max(needed), least)
    if case.id not in recording.cases:  # Ungraded trials, as many as its gates need.
        return max([min(least, forced or least), *(k for _, k in _thresholds_at_k(loaded.suite.gate, case))])
    rows = len(recording.cases[case.id].row_ids)
    return min(rows, forced or rows)


def fewest_trials(planned: PlannedCase, gate: Gate) -> int:
    """What a case needs for its kind, its gates, its wordings and its pairwise checks."""
    kind = KIND_TRIALS[planned.case.kind] if planned.case.kind else 1
    duels = DEFAULT_TRIALS * any(question.against for check in planned.checks for question in check.questions)
    return max([kind, duels, len(planned.variations), *(k for _, k in _thresholds_at_k(gate, planned.case))])


def refuse_too_few_trials(cases: Sequence[PlannedCase], loaded: LoadedSuite, asked: int | str | None) -> None:
    forced = asked if isinstance(asked, int) else None
    for planned in cases:
        kind, has = planned.case.kind, f"case {planned.id!r} has {count(planned.trials, 'trial')}"
        if kind and planned.trials < min(KIND_TRIALS[kind], forced or KIND_TRIALS[kind]):
            fix = f"record more rows, or accept fewer with --trials {planned.trials}"
            raise NoflukeError(
                f"{has}, but a {kind} case needs {KIND_TRIALS[kind]}", fix, loaded.place("agent")
            )
        for keys, k in _thresholds_at_k(loaded.suite.gate, planned.case):
            if planned.trials < k:
                problem = f"{keys[-1]} has k = {k}, but {has}"
                raise NoflukeError(
                    problem, f"run at least {k} trials, or lower k", loaded.place("gate", *keys)
                )


def refuse_too_many_trials(cases: Sequence[PlannedCase], loaded: LoadedSuite) -> None:
    if (total := sum(planned.trials for planned in cases)) > limits.RUN_TRIALS:
        problem = (
            f"{count(len(cases), 'case')} come to {total:,} trials, over the limit of {limits.RUN_TRIALS:,}"
        )
        raise NoflukeError(problem, "run fewer trials or fewer cases", loaded.place("trials"))


def refuse_idle_gates(cases: Sequence[PlannedCase], loaded: LoadedSuite) -> None:
    """`cases` are all the suite's, selected or not."""
    gate = loaded.suite.gate
    tags = {tag for planned in cases for tag in planned.case.tags}
    checks = {check.name for planned in cases for check in planned.checks}
    for section, names, known in (("tags", gate.tags, tags), ("checks", gate.checks, checks)):
        for name in names:
            if name not in known:
                problem = f"the gate names the {section[:-1]} {name!r}, which no case has"
                raise NoflukeError(problem, suggest(name, known), loaded.place("gate", section, name))
    judged = any(
        one.by == "judge" for planned in cases for check in planned.checks for one in check.questions
    )
    if gate.calibrated and not judged:
        raise NoflukeError("no check uses a judge", "remove `calibrated`", loaded.place("gate", "calibrated"))
    for name, threshold in gate.checks.items():
        if threshold.pass_rate is None and threshold.mean is None:
            problem = f"the gate on check {name!r} has no bar"
            raise NoflukeError(problem, "add `pass_rate:` or `mean:`", loaded.place("gate", "checks", name))
    _refuse_bad_quarantine([planned.id for planned in cases], loaded)
    for tag, thresholds in gate.tags.items():
        if not thresholds.has_threshold:
            raise NoflukeError(
                f"the gate on tag {tag!r} has no bar", "add `pass_rate:`", loaded.place("gate", "tags", tag)
            )


def _refuse_bad_quarantine(ids: Sequence[str], loaded: LoadedSuite) -> None:
    quarantine, known = loaded.suite.gate.quarantine, set(ids)
    for case_id in quarantine:
        place = loaded.place("gate", "quarantine", case_id)
        if case_id not in known:
            problem = f"the gate quarantines the case {case_id!r}, which the suite does not have"
            raise NoflukeError(problem, suggest(case_id, ids), place)
    if quarantine and known <= quarantine.keys():
        problem = "every case is quarantined, so the gate would check nothing"
        raise NoflukeError(
            problem, "take at least one out of `quarantine`", loaded.place("gate", "quarantine")
        )


def warn_of_thin_evidence(cases: Sequence[PlannedCase], workspace: Workspace) -> None:
    if any(planned.trials == 1 for planned in cases):
        workspace.warn("with 1 trial, a case that is flaky cannot be told from one that is sound or broken")
    for kind, least in KIND_TRIALS.items():
        if fewer := [
            planned.trials for planned in cases if planned.case.kind == kind and planned.trials < least
        ]:
            workspace.warn(
                f"--trials cut the {kind} cases from {least} trials to {min(fewer)}, so they prove less"
            )
    if short := [planned for planned in cases if len(planned.variations) > planned.trials]:
        name = "a held-out case" if short[0].case.holdout else f"case {short[0].id}"
        workspace.warn(f"{name} has more wordings than trials, so some were not tried")


def warn_of_unused_rows(ids: set[str], recording: Recording, workspace: Workspace) -> None:
    if unused := [case_id for case_id in recording.cases if case_id not in ids]:
        rows = f"{shown(recording.path)} has rows for {count(len(unused), 'case')}"
        workspace.warn(f"{rows} that the suite lacks, such as {unused[0]}; they were not graded")


def _thresholds_at_k(gate: Gate, case: Case) -> Iterator[tuple[tuple[str, ...], int]]:
    for keys, thresholds in [
        ((), gate),
        *((("tags", tag), gate.tags[tag]) for tag in case.tags if tag in gate.tags),
    ]:
        for name in ("pass_at_k", "pass_all_k"):
            if threshold := getattr(thresholds, name):
                yield (*keys, name), threshold.k
