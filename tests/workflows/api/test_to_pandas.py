"""`Run.to_pandas()`."""

import sys

import pytest

import nofluke
from nofluke import Case, NoflukeError, Score, Suite, Ungraded, checks


def agent(text):
    if text == "crash":
        raise RuntimeError("broken")
    if text == "outage":
        raise Ungraded("the provider is down")
    return text


def frame(cases, *listed, **flags):
    suite = Suite(agent=agent, trials=1, checks=listed, cases=cases, variants={"a": {}, "b": {}})
    return nofluke.run(suite, **flags).to_pandas()


def cells(column):
    return column.astype(object).where(column.notna(), None).tolist()


@pytest.mark.slow
def test_a_row_has_expected_meta_and_each_check(project):
    def half(context):
        return Score(passed=True, value=0.5)

    cases = [
        Case(id="right", input="7", expected=7, meta={"level": 1, "huge": 10**30}, checks=[half]),
        Case(id="wrong", input="8", expected="9", meta={"topic": "sums"}),
        Case(id="crash", input="crash", expected=1),
        Case(id="outage", input="outage", expected=1),
        Case(id="unseen", input="x", expected=1, holdout=True, checks=[checks.IsJson()]),
    ]

    table = frame(cases, checks.Contains("$expected"), holdout=True)

    assert cells(table["case"]) == ["right", "wrong", "crash", "outage"]
    assert cells(table["expected"]) == [7, "9", 1, 1]
    assert cells(table["meta"])[1] == {"topic": "sums"}
    assert cells(table["meta.level"]) == [1, None, None, None]
    assert cells(table["meta.huge"])[0] == 10**30
    assert cells(table["passed"]) == [True, False, False, None]
    assert cells(table["contains"]) == [True, False, None, None]
    assert cells(table["half.value"]) == [0.5, None, None, None]
    assert "is_json" not in table
    dtypes = {"passed": "boolean", "contains": "boolean", "cost": "float64", "tokens": "Int64"}
    assert {name: str(table[name].dtype) for name in dtypes} == dtypes


@pytest.mark.slow
def test_no_check_overwrites_another_column(project):
    names = ["same", "same", "same_2", "output", "meta.topic", "same.value"]
    listed = [checks.Contains("ab"[at % 2] * (at + 1), name=name) for at, name in enumerate(names)]

    (row,) = frame([Case(input="aaaaa", meta={"topic": "t"})], *listed).to_dict("records")

    assert (row["output"], row["meta.topic"], row["same.value"]) == ("aaaaa", "t", 1.0)
    columns = ["same", "same_3", "same_2", "output_2", "meta.topic_2", "same.value_2"]
    assert [row[column] for column in columns] == [True, False] * 3


@pytest.mark.slow
def test_variants_share_a_frame_and_a_dry_run_has_an_empty_one(project):
    both = frame([Case(input="a")], checks.Equals("a"), variant=["a", "b"])
    empty = frame([Case(input="a")], checks.Equals("a"), dry_run=True)

    assert cells(both["variant"]) == ["a", "b"]
    assert empty.empty and empty.dtypes.equals(both.dtypes[: len(empty.columns)])


def test_without_pandas_the_error_names_the_extra(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    monkeypatch.delitem(sys.modules, "nofluke.reports.frames", raising=False)

    with pytest.raises(NoflukeError, match=r"pip install 'nofluke\[pandas\]'"):
        frame([Case(input="a")], checks.Equals("a"))
