"""Forbidden text is found even if some of its letters come from another alphabet."""

import pytest

DISGUISED = "p\u0430ssw\u03bfrd"  # With a Cyrillic a and a Greek o.


@pytest.mark.parametrize(
    "check",
    [
        {"not_contains": "password"},
        {"not_contains": "PASSWORD", "ignore_case": True},
        {"not_regex": r"\bpass\s?word\b"},
        {"not_equals": "password"},
        {"not_any_of": [{"regex": "password"}]},
    ],
)
def test_a_disguised_word_is_still_forbidden(project, check):
    assert project.trial(lambda _: DISGUISED, check)["status"] == "failed"


@pytest.mark.parametrize("check", [{"contains": "password"}, {"regex": "password"}, {"equals": "password"}])
def test_a_disguised_word_is_not_the_required_one(project, check):
    assert project.trial(lambda _: DISGUISED, check)["status"] == "failed"


def test_a_russian_word_is_not_taken_for_an_english_one(project):
    row = project.trial(lambda _: "This is сор.", {"not_contains": "cop"}, {"not_regex": "cop"})

    assert row["status"] == "passed"
