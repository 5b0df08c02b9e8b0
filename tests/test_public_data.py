"""Figures from tau-bench (Yao et al., Sierra) and GSM8K (Cobbe et al., OpenAI)."""

import pytest
from support import DATA, needs_data

WRITES = """[book_reservation, cancel_reservation, update_reservation_baggages, update_reservation_flights,
                   update_reservation_passengers, send_certificate]"""


@needs_data
def test_tau_benchs_outcomes_give_the_published_pass_all_k(project):
    shown = project.cli("show", DATA / "tau-bench/airline-gpt-4o-outcomes.csv", "--json").json

    assert [round(value, 3) for value in shown["pass_all_k"].values()] == [0.420, 0.273, 0.220, 0.200]
    assert [round(value, 3) for value in shown["pass_at_k"].values()] == [0.420, 0.567, 0.660, 0.720]


@needs_data
def test_trajectory_checks_give_the_known_counts_on_tau_bench(project):
    run = project.run(f"""
        agent: {{recorded: {DATA}/tau-bench/airline-gpt-4o.jsonl.gz}}
        checks:
          - calls: {{expected: $meta.expected_calls, match: unordered, only: {WRITES}}}
          - called: get_user_details
          - called_before:
              first: [get_user_details, get_reservation_details]
              then: [book_reservation, cancel_reservation]
          - calls: {{expected: $meta.expected_calls, match: unordered, only: {WRITES}, skip_errors: true}}
    """)

    calls = [call for row in run.rows for call in row["tool_calls"]]
    assert [sum(row["scores"][check]["passed"] for row in run.rows) for check in range(3)] == [77, 120, 199]
    assert [(row["case"], row["trial"]) for row in run.rows if not row["scores"][2]["passed"]] == [("41", 2)]
    verdicts = [(row["scores"][3]["passed"], row["trace"]["meta"]["passed"]) for row in run.rows]
    assert (sum(ours for ours, _ in verdicts), sum(ours == label for ours, label in verdicts)) == (87, 195)
    assert (len(calls), sum("error" in call for call in calls)) == (1164, 73)


@pytest.mark.parametrize(
    ("model", "correct"),
    [("6b_finetuning", 286), ("6b_verification", 515), ("175b_finetuning", 458), ("175b_verification", 742)],
)
@needs_data
def test_gsm8k_solutions_are_graded_as_their_authors_did(project, model, correct):
    run = project.run(rf"""
        agent: {{recorded: {DATA}/gsm8k/{model}.jsonl.gz}}
        cases: [{{file: {DATA}/gsm8k/questions.jsonl.gz}}]
        checks:
          - {{number: $expected, extract: 'A:\s*(-?[\d,]*\.?\d+)\s*$'}}
          - number: $expected
    """)

    assert len(run.rows) == 1319
    for check in range(2):
        assert all(row["scores"][check]["passed"] == row["trace"]["meta"]["passed"] for row in run.rows)
    assert run.to_dict()["trials"]["passed"] == correct
