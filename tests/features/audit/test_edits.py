"""How an audit makes a right answer wrong."""

import pytest

import nofluke
from nofluke import Case, Suite


def probes_of(project, output):
    suite = Suite(agent=lambda _: output, trials=1, cases=[Case(input="Well?", checks=[{"max_length": 999}])])
    return nofluke.audit(suite, project.run(suite)).to_dict()["cases"][0]["answers"]


@pytest.mark.parametrize(
    ("output", "negated"),
    [
        ("It is 3.5 km. Can I help?", "It is not 3.5 km. Can I help?"),
        ("I can't find it, and won't.", "I can find it, and won't."),
        ("It isn't here. I've looked.", "It is here. I've not looked."),
        ("Yes, it does.", "No, it does not."),
        ("Paris", "not Paris"),
        ("Water boils at sea level", "It is not true that Water boils at sea level"),
        ({"ok": True, "n": 1}, '{"ok": false, "n": 1}'),
        (7, None),
    ],
)
def test_a_claim_is_negated(project, output, negated):
    assert probes_of(project, output).get("negated") == negated


@pytest.mark.parametrize(
    ("output", "changed"),
    [
        ("1. Pay 1,050.25", "1. Pay 6,515.71"),
        ('{"line1": 42, "ok": true}', '{"line1": 97, "ok": true}'),
        (-0.5, "-5.1"),
        ("1. No figures", None),
    ],
)
def test_numbers_are_changed_but_not_keys_or_list_markers(project, output, changed):
    assert probes_of(project, output).get("numbers_changed") == changed
