"""`nofluke keep`: adds a failure from a stored run to a suite file, as a regression case."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path
from typing import Any

from nofluke.agents.kinds import is_recorded, kind_of
from nofluke.agents.parse import parse_agent
from nofluke.checks.text import Contains
from nofluke.core.case import Case, variations_of
from nofluke.core.cells import unmarked
from nofluke.core.config import given, validated
from nofluke.core.data import clip
from nofluke.core.errors import NoflukeError, placed
from nofluke.core.gate import Gate
from nofluke.core.located import like
from nofluke.core.parts import Template, Workspace, fingerprint
from nofluke.core.plan import PlannedCase
from nofluke.core.references import VALIDATION_TRIAL, leaves
from nofluke.core.secrets import MARK, redact, redacted_json
from nofluke.core.suite import Suite
from nofluke.features.keep.failures import Failure, failure_of, plan_alone
from nofluke.features.keep.relocation import Move, as_data
from nofluke.features.keep.yaml_append import append_item, locked
from nofluke.files.folders import contents_hash, copies_of
from nofluke.files.text import shown
from nofluke.files.yaml import read_yaml
from nofluke.loading.cases import LoadedCase
from nofluke.loading.other_tools import find_results
from nofluke.loading.planning import Planner
from nofluke.loading.run_kinds import handler_for
from nofluke.loading.suites import LoadedSuite, load_suite
from nofluke.loading.variants import user_of
from nofluke.workflows.records import suite_file_of
from nofluke.workflows.results import is_baseline_file, is_outcome_file, open_result

_COPIED = ("description", "tags", "input", "messages", "turns", "variations", "expected", "meta")
_AROUND_THE_AGENT = ("timeout", "concurrency", "judge", "fixture", "state")


@dataclass
class Kept:
    """What `nofluke keep` did."""

    id: str  # The case's id in the target suite.
    added: bool  # False if the suite had the case already.
    warnings: list[str]


def keep(
    wanted: str, case_id: str, to: Path, store: Path, *, trial: int | None = None, suite: str | None = None
) -> Kept:
    if find_results(wanted):
        raise NoflukeError(
            "keep works on stored runs", "add the case to a suite, or to that tool's tests, by hand"
        )
    if is_outcome_file(wanted) or is_baseline_file(wanted):
        fix = f"run a suite with `agent: {{recorded: {wanted}}}` and checks, and keep from that run"
        raise NoflukeError("keep works on stored runs", fix)
    if to.suffix.lower() not in (".yaml", ".yml", ".json") or (to.suffix == ".json" and not to.exists()):
        raise NoflukeError(f"cannot add a case to {shown(to)}", "name a suite file that ends in .yaml")
    with open_result(wanted, store) as result:
        result.position_of(case_id)  # A held-out case is refused before anything else is said of it.
        source = suite or suite_file_of(result.summary.run, store, "name one with --suite")
        failure = failure_of(result, case_id, trial, source)
    _learn_secrets(failure)
    move = Move(failure.planner.workspace, to.absolute().parent)
    with locked(to), placed(shown(to)):
        head = {} if os.path.exists(to) else _head(failure, move)
        target = _Target(LoadedSuite(validated(Suite, head), to.absolute(), head) if head else load_suite(to))
        written, planned = _first_usable_form(failure, move, target)
        if duplicate := target.duplicate_of(planned):
            return Kept(duplicate, False, [])
        append_item(to, "cases", written, head=head)
    return Kept(planned.id, True, [*failure.warnings, *_warnings(failure, target, written)])


class _Target:
    """The suite that gets the case. Its gate plays no part here."""

    def __init__(self, loaded: LoadedSuite) -> None:
        path = loaded.path
        if loaded.suite.cases and path and path.exists() and "cases" not in read_yaml(path):
            raise NoflukeError("this is a Prompt Spec", "name a suite file with `cases:`, or a new file")
        if is_recorded(loaded.suite.agent):
            fix = "name a suite that calls the real agent"
            raise NoflukeError("this suite's agent is a recording, which cannot answer a new case", fix)
        self.loaded = replace(loaded, suite=replace(loaded.suite, gate=Gate()))
        self.cases = Planner(self.loaded, with_agent=False).cases if loaded.suite.cases else []
        self.agent_error: str | None = None  # Why its agent could not be loaded.
        try:
            agent = parse_agent(loaded.suite.agent, loaded.place("agent"))
            if not agent.roots:
                agent.bind(Workspace(loaded.folder), Case())
        except NoflukeError as error:
            self.agent_error = error.problem

    def plan(self, written: dict[str, Any]) -> PlannedCase:
        """Plan a new case in this suite. Raise any error that `nofluke run` would raise for it."""
        suite = replace(self.loaded.suite, cases=[written])
        rest = like(self.loaded.written, {**self.loaded.written, "cases": None})  # No line is the new case's.
        loaded = replace(self.loaded, suite=suite, written=rest)
        planner = Planner(loaded, with_agent=self.agent_error is None)
        return plan_alone(planner, planner.cases[0])

    def free_id(self, wanted: str) -> str:
        taken = {case.id for case in self.cases}
        choices = chain([wanted, f"{wanted}-kept"], (f"{wanted}-kept-{number}" for number in count(2)))
        return next(choice for choice in choices if choice not in taken)

    def duplicate_of(self, new: PlannedCase) -> str | None:
        """Return the id of a case kept from the same failure, or of a regression case that covers `new`."""
        for old in self.cases:
            if _origin(old.case) == _origin(new.case):
                return old.id
        for old in self.cases:
            always_runs = not old.case.holdout and old.case.when is None
            if always_runs and old.case.kind == "regression" and self._covers(old, new):
                return old.id
        return None

    def _covers(self, old: LoadedCase, new: PlannedCase) -> bool:
        """Tell whether `old` has all the inputs and checks of `new`, and the same files and data."""
        if not _inputs(new.case) <= _inputs(old.case):
            return False
        planner = Planner(self.loaded, with_agent=False)
        planned, workspace = plan_alone(planner, old), planner.workspace
        files = [contents_hash(copies_of(one.case.files, workspace), workspace) for one in (old, new)]
        parts = ("expected value", "meta")
        same_data = all(planned.fingerprints[part] == new.fingerprints[part] for part in parts)
        checks = {check.fingerprint for check in planned.checks}
        return files[0] == files[1] and same_data and all(one.fingerprint in checks for one in new.checks)


def _origin(case: Case) -> list[Any]:
    return [(case.kept_from or {}).get(key) for key in ("run", "case", "trial")]


def _inputs(case: Case) -> set[str]:
    return {fingerprint([one.input, one.messages, one.turns]) for one in variations_of(case)}


def _learn_secrets(failure: Failure) -> None:
    """Load the agent, so that the secrets in its settings are known and are not copied with the case."""
    if failure.agent is not None:
        with suppress(NoflukeError):
            agent = parse_agent(failure.agent, None)
            agent.bind(failure.planner.workspace, failure.forms[0], VALIDATION_TRIAL)


def _head(failure: Failure, move: Move) -> dict[str, Any]:
    """Return the top of a new suite file: the agent that failed, and the settings around it."""
    if failure.agent is None or handler_for(failure.run).own_variants:
        fix = 'create it with the agent to test, such as `agent: {python: "bot.py:answer"}`'
        raise NoflukeError("there is no such suite, and this run has no agent to give it", fix)
    settings = given(failure.source.suite)
    parts = {"agent": failure.agent, **{key: settings[key] for key in _AROUND_THE_AGENT if key in settings}}
    if (user := user_of(failure.source, failure.run.variant)[0]) is not None:
        parts["user"] = {"agent": user} if callable(user) else user
    head = {key: move.settings(value, key) for key, value in parts.items()}
    if MARK in redacted_json(head):
        fix = "write it as ${NAME}, or create this suite by hand"
        problem = "the agent's settings spell out a secret, so they were not copied"
        raise NoflukeError(problem, fix, failure.source.place())
    return head


def _first_usable_form(failure: Failure, move: Move, target: _Target) -> tuple[dict[str, Any], PlannedCase]:
    """Return the case, as written and as planned, in the first form that the target's agent takes."""
    if failure.trial.trace.user and target.loaded.suite.user is None:
        problem = "this failure was in a conversation with a simulated user, but this suite has no `user`"
        raise NoflukeError(problem, "name a suite that has one, or a new file")
    for case in failure.forms[:-1]:
        with suppress(NoflukeError):
            return _written(failure, case, move, target)
    try:
        return _written(failure, failure.forms[-1], move, target)
    except NoflukeError as error:
        error.problem = f"nothing was added, because the case would not run: {error.problem}"
        raise


def _without_list_cells(case: Case, failure: Failure, target: _Target) -> Case:
    """Turn a table's cell into the list that it was read as, since text in a suite stays text."""
    if any(map(_takes_a_list, failure.checks)):
        case = replace(case, expected=unmarked(case.expected))
    agent = target.loaded.suite.agent
    kind = kind_of(agent)
    if (kind and kind.sends_messages) or "$messages" in str(agent):
        case = replace(case, input=unmarked(case.input))
    return case


def _takes_a_list(check: Template[Any]) -> bool:
    inner = (leaf for leaf in leaves(check.fields) if isinstance(leaf, Template))
    return (issubclass(check.cls, Contains) and "expected" in check.roots) or any(map(_takes_a_list, inner))


def _written(failure: Failure, case: Case, move: Move, target: _Target) -> tuple[dict[str, Any], PlannedCase]:
    fields, run, trial = given(_without_list_cells(case, failure, target)), failure.run, failure.trial
    origin = {
        "suite": run.suite,
        "case": case.id,
        "run": run.id,
        "trial": trial.index,
        "variant": run.variant,
        "date": (run.started or "")[:10] or None,
        "reason": clip(trial.reason, 200),
    }
    written = {
        "id": target.free_id(str(case.id)),
        "kind": "regression",
        **({"holdout": False} if target.loaded.suite.holdout else {}),
        **{key: as_data(fields[key]) for key in _COPIED if key in fields},
        **({"files": move.files(case.files)} if case.files else {}),
        "checks": [move.check(template, case) for template in failure.checks],
        "kept_from": {key: value for key, value in origin.items() if value is not None},
    }
    redacted = _redacted(written)
    if any(redacted.get(key) != written.get(key) for key in ("checks", "expected", "files")):
        # With [secret] in its place, a check that the key does not leak would always pass.
        fix = "use a made-up value, or a Python check that reads the environment"
        raise NoflukeError("its checks or its expected value hold a secret", fix)
    planned = target.plan(redacted)
    for reference in (one for check in failure.checks for one in check.references):
        values = (reference.value(variation, VALIDATION_TRIAL, None) for variation in planned.variations)
        if any(MARK in str(value) for value in values):
            raise NoflukeError(f"{reference} refers to a secret", "use a made-up value in its place")
    # The target gives some checks to every case, and they would count twice.
    fingerprints = [check.fingerprint for check in planned.written_checks]
    shared, own = fingerprints[: -len(failure.checks)], fingerprints[-len(failure.checks) :]
    checks = zip(redacted["checks"], own, strict=True)
    redacted["checks"] = [check for check, key in checks if key not in shared]
    return {key: value for key, value in redacted.items() if key != "checks" or value}, planned


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        items = {redact(key) if len(key) > 16 else key: _redacted(item) for key, item in value.items()}
        return like(value, items)
    if isinstance(value, list):
        return like(value, [_redacted(item) for item in value])
    return redact(value) if isinstance(value, str) else value


def _warnings(failure: Failure, target: _Target, written: dict[str, Any]) -> list[str]:
    source, suite = failure.source.suite, target.loaded.suite
    asked = {key: value for key, value in written.items() if key != "kept_from"}
    warnings = {
        f"a secret in the case was written as {MARK}": MARK in str(asked),
        f"this suite's agent was not tried with the case: {target.agent_error}": target.agent_error,
        f"it failed with the variant {failure.run.variant}": failure.run.variant,
        "it failed inside a `fixture`, and this suite has none": source.fixture and not suite.fixture,
        f"it failed with `timeout: {source.timeout:g}`, and this suite allows {suite.timeout:g}": (
            failure.trial.status == "error" and suite.timeout > source.timeout
        ),
    }
    return [warning for warning, holds in warnings.items() if holds]
