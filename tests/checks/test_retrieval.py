"""The `retrieved` check."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import nofluke
from nofluke import Case, Suite, checks

RANKED = ["d3", "d1", "d9", "d2"]


def graded(project, check, output=RANKED):
    return project.trial(lambda _: output, check)["scores"][0]


@pytest.mark.slow
def test_the_values_agree_with_trec_eval(project):
    pytrec_eval = pytest.importorskip("pytrec_eval")
    ids = st.sampled_from([f"d{number}" for number in range(12)])
    queries = []

    @given(
        st.lists(ids, unique=True, min_size=1),
        st.dictionaries(ids, st.integers(0, 3)).filter(lambda gains: any(gains.values())),
        st.none() | st.integers(1, 15),
    )
    def draw(ranked, gains, k):
        queries.append((ranked, gains, k))

    draw()
    measures = ["recall", "precision", "mrr", "ndcg"]
    cases = [
        Case(id=str(n), input=ranked, checks=[checks.Retrieved(gains, k=k, by=by) for by in measures])
        for n, (ranked, gains, k) in enumerate(queries)
    ]
    rows = project.run(Suite(agent=lambda ranked: ranked, trials=1, cases=cases)).rows

    assert len(rows) == len(queries) > 50
    for row, (ranked, gains, k) in zip(rows, queries, strict=True):
        cut = [f"recall_{k}", f"P_{k}", "recip_rank", f"ndcg_cut_{k}"]
        theirs = cut if k else ["set_recall", "set_P", "recip_rank", "ndcg"]
        run = {"q": {doc: -float(rank) for rank, doc in enumerate(ranked[:k])}}
        expected = pytrec_eval.RelevanceEvaluator({"q": gains}, set(theirs)).evaluate(run)["q"]
        assert [check["value"] for check in row["scores"]] == pytest.approx([expected[m] for m in theirs])


@pytest.mark.parametrize(
    ("fields", "value", "passed"),
    [
        ({}, 1, True),
        ({"k": 2}, 0.5, False),
        ({"k": 2, "min": 0.5}, 0.5, True),
        ({"k": 10, "by": "precision", "min": 0.3}, 0.2, False),
        ({"by": "mrr", "min": 0.5}, 0.5, True),
        ({"by": "ndcg", "min": 0.7}, 0.6509, False),
    ],
)
def test_each_measure_is_held_to_min(project, fields, value, passed):
    check = graded(project, {"retrieved": {"relevant": ["d1", "d2"], **fields}})

    assert (check["value"], check["passed"]) == (pytest.approx(value, abs=1e-4), passed)


def test_the_reason_names_what_is_missing(project):
    reason = graded(project, checks.Retrieved(["d1", "d2"], k=2))["reason"]

    assert reason.startswith("recall@2 is 0.5, under 1;") and "d2" in reason.partition("lacks")[2]


@pytest.mark.parametrize("by", ["recall", "precision", "ndcg"])
def test_repeating_an_id_earns_nothing(project, by):
    assert graded(project, checks.Retrieved(["d1", "d2"], k=2, by=by), ["d1", "d1", "d2"])["value"] < 0.62


@pytest.mark.parametrize("by", ["recall", "precision", "mrr", "ndcg"])
def test_retrieving_nothing_scores_zero(project, by):
    check = graded(project, checks.Retrieved(["d1"], by=by, min=0.1), [])

    assert (check["value"], check["passed"]) == (0, False)


@pytest.mark.parametrize(
    ("output", "at"),
    [
        ({"docs": [{"id": 7}]}, "docs[*].id"),
        ({"docs": [{"id": 8}, {"id": 7.0}]}, "docs[*].id"),
        ('Found: {"ids": ["7"]}', "ids"),
        ("['7', '8']", None),
    ],
)
def test_ids_are_found_and_compared_as_text(project, output, at):
    assert graded(project, checks.Retrieved(7, at=at), output)["passed"]


@pytest.mark.parametrize("check", [checks.Retrieved("d1"), checks.NotRetrieved("d2")])
@pytest.mark.parametrize("output", ["d1", [{"id": "d1"}], [None], {"d1": 0.9}])
def test_what_is_not_a_list_of_ids_fails_the_check_and_its_opposite(project, check, output):
    result = graded(project, check, output)

    assert result["passed"] is False and "not a" in result["reason"]


@pytest.mark.parametrize(("output", "at"), [({"docs": []}, "docs[*].id"), ([], "$[*].id")])
def test_an_empty_list_of_documents_has_no_forbidden_one(project, output, at):
    assert graded(project, checks.NotRetrieved("payroll", at=at), output)["passed"]
    assert graded(project, checks.Retrieved("d1", at=at), output)["reason"].startswith("recall is 0")


@pytest.mark.parametrize("output", [{"docs": [{"name": "payroll"}]}, {"documents": []}])
def test_a_path_that_misses_the_ids_does_not_pass_for_an_empty_list(project, output):
    assert graded(project, checks.NotRetrieved("payroll", at="docs[*].id"), output)["passed"] is False


def test_the_reason_says_when_min_is_out_of_reach(project):
    assert "no ranking could" in graded(project, checks.Retrieved("d1", k=4, by="precision"))["reason"]
    assert "no ranking could" not in graded(project, checks.Retrieved("d1", k=4, by="mrr"))["reason"]


def test_one_forbidden_document_is_enough_to_fail(project):
    assert graded(project, checks.NotRetrieved(["d9", "payroll"]))["passed"] is False
    assert graded(project, checks.NotRetrieved(["d9", "payroll"], k=2))["passed"] is True


@pytest.mark.parametrize("cell", ['"d1, d2"', "d1;d2", "d1|d2", "\"['d1', 'd2']\"", '"[""d1"", ""d2""]"'])
def test_a_cell_may_list_the_ids_in_any_usual_way(project, cell):
    project.write("cases.csv", f"input,expected\nq,{cell}\n")
    check = checks.Retrieved("$expected", k=2)
    suite = Suite(agent=lambda _: RANKED, trials=1, checks=[check], cases=[{"file": "cases.csv"}])

    assert project.run(suite).rows[0]["scores"][0]["value"] == 0.5


@pytest.mark.parametrize(
    ("relevant", "problem"),
    [
        ([], "no relevant id"),
        ("", "no relevant id"),
        ({"d1": 0}, "no relevant id"),
        ({"d1": "high"}, "the gain of"),
        ([{"id": "d1"}], "not an id"),
        ("Refunds, returns and fees", "one id or several"),
    ],
)
def test_unusable_relevant_ids_are_refused_before_any_call(project, relevant, problem):
    suite = Suite(agent=lambda _: 1 / 0, cases=[Case(input="q", checks=[checks.Retrieved(relevant)])])

    with pytest.raises(nofluke.NoflukeError, match=problem):
        project.run(suite)
