"""The JSON form in which the store keeps a run and its cases.

The keys are a released format. A field is stored under its own name, unless it is given another key below,
so a field that you rename must be given its old key. A missing key gets the field's default.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from nofluke.core.config import field_names
from nofluke.core.gate import Gate
from nofluke.core.plan import Selection
from nofluke.core.questions import Question
from nofluke.core.results import CaseRecord, RunKind, RunRecord
from nofluke.core.secrets import may_hold_secret, redact, redact_data


def _keys(record: type, **keys: str) -> dict[str, str]:
    """Map each stored key to the field that holds it. `keys` gives the key of each renamed field."""
    return {keys.get(field, field): field for field in field_names(record)}


_RUN_KEYS = _keys(RunRecord, reference_run="rival")
del _RUN_KEYS["kind"]  # It takes two keys; see _kind_to_stored.
_SELECTION_KEYS = _keys(Selection)
_CASE_KEYS = _keys(CaseRecord, variations="wordings", questions="opinions")
_QUESTION_KEYS = _keys(Question, text="question", against="rival")


def run_to_json(run: RunRecord) -> str:
    """Return a run's stored form, with secrets blanked."""
    stored = _to_stored(run, _RUN_KEYS) | _kind_to_stored(run.kind)
    if not run.replay:
        del stored["replay"]
    stored["warnings"] = redact_data(run.warnings)
    if run.race is None:
        del stored["race"]
    if run.overview is None:
        del stored["overview"]
    if reasons := run.gate.get("quarantine"):
        blanked = {case_id: redact(reason) for case_id, reason in reasons.items()}
        stored["gate"] = run.gate | {"quarantine": blanked}
    return json.dumps(stored)


def run_from_json(text: str) -> RunRecord:
    # Runs stored without `by_check` were judged case by case only, and keep that verdict.
    stored = {"by_check": False} | json.loads(text)
    return RunRecord(**_to_fields(stored, _RUN_KEYS), kind=_kind_from_stored(stored))


def _kind_to_stored(kind: RunKind | None) -> dict[str, Any]:
    """Return the two keys that hold a run's kind. One kind has a key of its own in the released format."""
    if kind is None:
        return {"agent_from": None, "contest": None}
    if kind.name == "prompt_spec":
        return {"agent_from": kind.path, "contest": None}
    return {"agent_from": None, "contest": {"kind": kind.name, "path": kind.path, **kind.details}}


def _kind_from_stored(stored: Mapping[str, Any]) -> RunKind | None:
    if details := dict(stored.get("contest") or {}):
        return RunKind(details.pop("kind"), details.pop("path", None), details)
    if stored.get("agent_from"):
        return RunKind("prompt_spec", stored["agent_from"])
    return None


def gate_to_stored(gate: Gate) -> dict[str, Any]:
    """Return a gate under the keys that a suite file uses, so that `validated(Gate, ...)` reads it back."""
    return asdict(gate)


def selection_to_stored(selection: Selection) -> dict[str, Any]:
    return _to_stored(selection, _SELECTION_KEYS)


def selection_of(run: RunRecord) -> Selection:
    return Selection(**_to_fields(run.selection, _SELECTION_KEYS))


def case_to_json(case: CaseRecord) -> str:
    """Return a case's stored form, with secrets blanked."""
    stored = _to_stored(case, _CASE_KEYS)
    if not case.files:
        del stored["files"]
    if case.messages is None:
        del stored["messages"]
    if not case.followed:
        del stored["followed"]
    if not case.questions and not may_hold_secret(text := json.dumps(stored)):
        return text
    stored["opinions"] = [
        _to_stored(question, _QUESTION_KEYS) | {"question": redact(question.text)}
        for question in case.questions
    ]
    if case.baseline:  # Its file may have been saved before one of its secrets was known.
        stored["baseline"] = _redacted(case.baseline, ("outputs", "failure"))
    stored = _redacted(stored, ("description", "wordings", "opening", "messages", "expected", "fields"))
    # A test for leaks keeps a made-up password here. If traces lost it too, they could not be regraded.
    return json.dumps(stored | {"meta": redact_data(case.meta, learn=False)})


def case_from_json(text: str) -> CaseRecord:
    stored = json.loads(text)
    stored["opinions"] = [Question(**_to_fields(one, _QUESTION_KEYS)) for one in stored.get("opinions", ())]
    return CaseRecord(**_to_fields(stored, _CASE_KEYS))


def _to_stored(record: object, keys: Mapping[str, str]) -> dict[str, Any]:
    return {key: getattr(record, field) for key, field in keys.items()}


def _to_fields(stored: Mapping[str, Any], keys: Mapping[str, str]) -> dict[str, Any]:
    return {field: stored[key] for key, field in keys.items() if key in stored}


def _redacted(stored: dict[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    blanked: dict[str, Any] = redact_data({key: stored[key] for key in keys if key in stored})
    return stored | blanked
