"""Plans a replay: finds the earlier trials that a run's own will follow, with their recorded model calls."""

import pickle
import weakref
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

from nofluke.analysis.snapshots import RunSnapshot
from nofluke.core.call_log import Original
from nofluke.core.data import count
from nofluke.core.errors import NoflukeError
from nofluke.core.patterns import pattern_of, stored_pattern
from nofluke.core.plan import Plan, PlannedCase, Selection
from nofluke.core.protocols import Needs
from nofluke.core.results import RunRecord, TrialRecord
from nofluke.core.verdicts import EarlierVerdicts
from nofluke.loading.baseline_file import BaselineEntry, read_baseline_file
from nofluke.loading.baseline_plan import Baseline
from nofluke.loading.gate_validation import ADD_BASELINE
from nofluke.loading.planning import Planner
from nofluke.runner.trials import first_variation
from nofluke.store.call_logs import is_withheld
from nofluke.store.store import Store
from nofluke.workflows.baselines.find import finished_snapshot, implied_baseline, names_file
from nofluke.workflows.baselines.saved_traces import SavedTrials, TraceFinder
from nofluke.workflows.options import Options
from nofluke.workflows.records import from_store
from nofluke.workflows.results import is_baseline_file, is_outcome_file

_CAPTURE = "a `python` or `command` agent needs `capture: true`"


def plan_with_replay(
    planner: Planner, selection: Selection, baseline: Baseline | None, options: Options
) -> Plan:
    """Plan a new run that follows the run that `--replay` names, or else its baseline's own trials."""
    named = None
    if options.replay:
        if is_baseline_file(options.replay) or is_outcome_file(options.replay):
            fix = "to replay a baseline file, write `replay: true` in the gate"
            raise NoflukeError(f"--replay takes a stored run, not the file {options.replay}", fix)
        named = finished_snapshot(options.replay, options.store)
        baseline = baseline or implied_baseline(named, options)
    elif baseline is None:
        fix = f"{ADD_BASELINE} with --traces; or pass --replay RUN"
        raise NoflukeError("`replay` needs a baseline", fix, planner.loaded.place("gate", "replay"))
    plan = planner.plan(selection, baseline)
    _refuse_unrecorded_agent(planner, plan)
    _follow(plan, _source_of(named, plan, options.store), options.store)
    return plan


def follow_again(plan: Plan, run: RunRecord, store: Store) -> None:
    """Give the plan of a resumed run the originals that it began with."""
    assert run.replay is not None and store.path is not None
    named = finished_snapshot(run.replay["run"], store.path) if run.replay["run"] else None
    _follow(plan, _source_of(named, plan, store.path), store.path)
    before = {case.id: case.followed for case in store.cases(run)}
    if any(before.get(planned.id, planned.followed) != planned.followed for planned in plan.cases):
        problem = f"the recordings that run {run.id} replays have changed since it started"
        raise NoflukeError(problem, "restore them, or start a new run")


def _refuse_unrecorded_agent(planner: Planner, plan: Plan) -> None:
    agent = planner.agent
    assert agent is not None
    if any(planned.agent_records_calls for planned in plan.cases):
        return
    problem = f"this `{agent.cls.key}` agent cannot be replayed, as its model calls are not recorded"
    can_capture = agent.cls.key in ("python", "command")
    fix = "add `capture: true` to it" if can_capture else f"replay works for a `model` agent, and {_CAPTURE}"
    if not any(planned.records_calls for planned in plan.cases):
        raise NoflukeError(problem, f"{fix}; or run without replay", agent.place)
    plan.workspace.warn(f"{problem}, so only the simulated user is; {fix}")


@dataclass
class _Source:
    """The entries whose trials are to be followed."""

    label: str
    entries: dict[str, BaselineEntry]
    file: Path | None = None  # The baseline file that they are from.
    named_run: str | None = None  # The id of the run that `--replay` named.


def _source_of(named: RunSnapshot | None, plan: Plan, store: Path) -> _Source:
    if named is not None:
        return _Source(named.label, _entries_of(named), named_run=named.run)
    assert plan.baseline is not None
    label, source = plan.baseline["label"], plan.baseline["source"]
    if source and not names_file(source, store):
        return _Source(label, _entries_of(finished_snapshot(source, store)))
    file = from_store(source, store) if source else plan.workspace.folder / str(plan.suite.gate.baseline)
    if not is_baseline_file(str(file)) or not file.exists():
        return _Source(label, {})
    return _Source(label, read_baseline_file(file).entries, file)


def _entries_of(snapshot: RunSnapshot) -> dict[str, BaselineEntry]:
    return {key: BaselineEntry(stats, snapshot.run) for key, stats in snapshot.cases.items()}


def _follow(plan: Plan, source: _Source, store: Path) -> None:
    """Give each case its originals, if they have recordings, and warn of the cases that will be live."""
    plan.replay = {"label": source.label, "run": source.named_run}
    saved_cases = RunSnapshot(source.label, {key: entry.stats for key, entry in source.entries.items()})
    matched = Baseline(saved_cases).entries({planned.id: planned.fingerprints for planned in plan.cases})
    spool, missing, withheld = _Spool(), [], []
    with Store(store) if store.exists() else nullcontext() as opened:
        finder = TraceFinder(source.file, opened)
        for planned in (planned for planned in plan.cases if planned.records_calls):
            saved = finder.find(source.entries[matched[planned.id].id]) if planned.id in matched else None
            logs = [trial.calls.log for trial in saved.trials if trial.calls] if saved else []
            if saved is None or not logs:
                missing.append(planned)
            elif any(map(is_withheld, logs)):
                # Were only those trials live, just the ones that leaked a secret would get a second chance.
                withheld.append(planned)
            else:
                _follow_case(planned, saved, spool, _judges_time(plan, planned))
    if missing and source.entries:
        fix = "" if source.named_run else "; `nofluke accept --traces` with --case or --all records them"
        plan.workspace.warn(f"{source.label} has no recordings of {_some(missing)}, so those are live{fix}")
    elif missing and plan.baseline and plan.baseline["digest"]:
        plan.workspace.warn(f"{source.label} has no recordings, so every call is live")
    if withheld:
        why = "a reply held a secret or was too large, and was not recorded"
        plan.workspace.warn(f"{_some(withheld)} cannot be replayed: {why}")


def _some(cases: list[PlannedCase]) -> str:
    visible = [planned.id for planned in cases if not planned.case.holdout]
    return count(len(cases), "case") + (f" (such as {visible[0]})" if visible else " (held out)")


def _judges_time(plan: Plan, planned: PlannedCase) -> bool:
    has_budget = any(Needs.TIME in check.needs for check in planned.checks)
    return has_budget or plan.suite.gate.drift.seconds is not None


def _follow_case(planned: PlannedCase, saved: SavedTrials, spool: "_Spool", in_real_time: bool) -> None:
    today = {check.former: check.fingerprint for check in planned.checks}
    checks = [today.get(fingerprint, fingerprint) for fingerprint in saved.checks]
    patterns = [pattern_of(stored_pattern(trial.grades), trial.status, len(checks)) for trial in saved.trials]
    # An entry counts a check against `$baseline` by grading it again, so these grades are not the entry's.
    regraded = {check.fingerprint for check in planned.checks if check.against_baseline}
    kept = [at for at, fingerprint in enumerate(checks) if fingerprint not in regraded]
    checks, patterns = [checks[at] for at in kept], ["".join(one[at] for at in kept) for one in patterns]
    planned.followed = {"run": saved.run, "checks": checks, "patterns": patterns}
    planned.origin = ["", saved.origin[1], first_variation(saved.origin, saved.fixed)]
    places = {trial.index: spool.put(_original_of(trial, in_real_time)) for trial in saved.trials}
    planned.original_at = partial(spool.get, places)


def _original_of(trial: TrialRecord, in_real_time: bool) -> Original:
    verdicts = EarlierVerdicts()
    verdicts.add(trial)
    return Original(trial.calls.log if trial.calls else None, verdicts, in_real_time)


class _Spool:
    """Holds the originals in a temporary file until their trials run, since they may not fit in memory."""

    def __init__(self) -> None:
        self._file = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def put(self, original: Original) -> int:
        place = self._file.tell()
        pickle.dump(original, self._file)
        return place

    def get(self, places: dict[int, int], index: int) -> Original | None:
        if index not in places:
            return None
        self._file.seek(places[index])
        original: Original = pickle.load(self._file)
        return original
