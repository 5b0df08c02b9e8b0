"""The stored form of a run, its gate and kind, and its cases."""

import json

import pytest

from nofluke import NoflukeError
from nofluke.core.config import field_names, validated
from nofluke.core.gate import Gate
from nofluke.core.plan import Selection
from nofluke.core.questions import Question
from nofluke.core.results import CaseRecord, RunKind, RunRecord
from nofluke.loading.run_kinds import RUN_KINDS, handler_for
from nofluke.store.records import (
    case_to_json,
    gate_to_stored,
    run_from_json,
    run_to_json,
    selection_to_stored,
)


def test_records_are_stored_under_the_released_keys():
    """If this fails because you renamed a field, give the field its old key in store/records.py."""
    run = json.loads(run_to_json(RunRecord(id="r", suite="s")))
    question = Question(by="judge", text="Is it polite?", rubric="abc")
    case = json.loads(case_to_json(CaseRecord(id="c", trials=1, questions=[question])))

    assert " ".join(run) == (
        "id suite started name finished seed path git_commit regraded_from variant group rival "
        "regraded_group baseline judge rounds holdout_look gate selection fingerprints sources warnings "
        "by_check classification agent_from contest"
    )
    assert " ".join(case) == (
        "id trials fixed skipped tags kind holdout description wordings expected meta checks "
        "check_fingerprints weights opinions baseline_checks baseline_forms skipped_checks baseline "
        "fingerprints quarantine origin gate label fields opening"
    )
    assert " ".join(case["opinions"][0]) == (
        "by question rubric calls negated rival variant nested position name"
    )
    assert " ".join(selection_to_stored(Selection())) == "cases tags trials holdout picked_from"


def test_every_key_of_a_gate_is_stored():
    thresholds = {"pass_rate": 0.9, "pass_at_k": {"k": 2, "min": 0.8}, "pass_all_k": {"k": 3, "min": 0.7}}
    written = {
        **thresholds,
        "tags": {"refunds": thresholds},
        "checks": {"equals": {"pass_rate": 0.6, "mean": 0.5}},
        "classes": {"fraud": {"precision": 0.5, "recall": 0.9, "f1": 0.6}},
        "confidence": 0.95,
        "baseline": "base.json",
        "drift": {"cost": 0.1, "tokens": 0.2, "seconds": 0.3},
        "calibrated": True,
        "replay": True,
        "quarantine": {"late": "a known bug"},
    }

    assert set(written) == set(field_names(Gate)), "a key that is not stored would never be applied"
    assert gate_to_stored(validated(Gate, written)) == written


@pytest.mark.parametrize(
    ("released_keys", "kind"),
    [
        ({"contest": None, "agent_from": None}, None),
        ({"contest": None, "agent_from": "suite.yaml"}, RunKind("prompt_spec", "suite.yaml")),
        ({"contest": {"kind": "tuning", "system": "Hi"}}, RunKind("tuning", None, {"system": "Hi"})),
        ({"contest": {"kind": "skill", "path": "pdf", "name": "a"}}, RunKind("skill", "pdf", {"name": "a"})),
    ],
)
def test_a_kind_is_read_from_the_released_keys_and_written_back(released_keys, kind):
    run = run_from_json(json.dumps({"id": "r", "suite": "s", **released_keys}))

    assert run.kind == kind
    assert run_from_json(run_to_json(run)) == run


@pytest.mark.parametrize("name", RUN_KINDS)
def test_each_kind_of_run_has_a_handler_of_its_own(name):
    handler = handler_for(RunRecord(id="r", suite="s", kind=RunKind(name)))

    assert type(handler) is not type(handler_for(RunRecord(id="r", suite="s")))


def test_a_run_of_an_unknown_kind_is_refused():
    with pytest.raises(NoflukeError, match="run r is of an unknown kind, 'future'"):
        handler_for(RunRecord(id="r", suite="s", kind=RunKind("future")))
