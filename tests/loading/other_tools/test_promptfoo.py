"""promptfoo's results, as the real tool wrote them."""

import re
import shlex

import pytest

import nofluke


def rows_of(document):
    return document["results"]["results"]


def rows_named(document, description):
    return [row for row in rows_of(document) if row["testCase"].get("description") == description]


@pytest.fixture
def traps(sample):
    return {case.id: case for case in nofluke.load(sample("promptfoo-traps.json")).cases}


def test_repeats_are_one_case_with_its_outputs_and_usage(sample):
    run = nofluke.load(sample("promptfoo-before.json"))

    assert {case.id: case.passed for case in run.cases} == {"refund": 10, "hours": 10, "How do you ship?": 10}
    trial = run.trials[0]
    assert (trial.input, trial.output) == (
        {"question": "How long does a refund take?"},
        "Refunds take 5 days.",
    )
    assert (trial.trace.tokens, trial.cost) == (17, 0.001)
    assert trial.trace.messages[0]["content"] == "Answer briefly: How long does a refund take?"
    assert set(run.checks) == {"contains", "carrier"}


def test_tests_are_matched_by_content_whatever_their_order_or_name(sample):
    def reorder(document):
        for row in rows_of(document):
            row["testIdx"] = 100 - row["testIdx"]
            row["repeatGroupId"] = f"test-{2 - int(row['repeatGroupId'][5])}-vars-0"
        for row in rows_named(document, "refund"):
            row["testCase"]["description"] = "money back"

    comparison = nofluke.compare(
        sample("promptfoo-before.json"), sample("promptfoo-after.json", edit=reorder)
    )

    assert comparison.verdict == "worse"
    assert "1 case regressed (money back)" in comparison.reason


def test_identical_tests_are_one_case_and_others_with_one_name_are_not(traps):
    assert traps["twin"].passed == 4
    assert sorted(case.passed for name, case in traps.items() if name.startswith("same question (")) == [0, 2]
    assert sorted(case.input["question"] for name, case in traps.items() if "listed" in name) == [
        "hours",
        "ship",
    ]


def test_a_providers_error_counts_against_it_and_a_graders_does_not(traps):
    assert (traps["crash"].error, traps["crash"].pass_rate) == (2, 0)
    assert traps["grader down"].ungraded == 2
    assert traps["assertion throws"].failed == 2


@pytest.mark.parametrize("name", ["threshold", "partial", "set"])
def test_a_test_that_passes_with_a_partial_score_keeps_both(traps, name):
    assert (traps[name].passed, traps[name].score) == (2, 0.75)


def test_a_chat_prompt_and_a_tool_call_are_in_the_trace(traps):
    trace = traps["tool"].trials[0].trace

    assert [message["role"] for message in trace.messages] == ["system", "user"]
    assert [(call.name, call.args) for call in trace.tool_calls] == [("find_order", {"id": 7})]
    assert traps["twin"].trials[0].trace.tool_calls is None


def test_cached_replies_are_refused_with_the_fix(sample, refusal):
    message = refusal(sample("promptfoo-cached.json"))

    assert "3 of its 3 results came from a cache" in message
    assert "--no-cache" in message


def test_results_without_any_assertion_are_refused(sample, refusal):
    def drop_assertions(document):
        for row in rows_of(document):
            row["testCase"]["assert"] = []

    assert "any answer would pass" in refusal(sample("promptfoo-once.json", edit=drop_assertions))


def test_an_eval_that_was_stopped_is_undecided(sample):
    run = nofluke.load(sample("promptfoo-stopped.json"))

    assert (run.verdict, run.pass_rate) == ("undecided", 1)
    assert "only 2 of the 3 tests" in run.to_dict()["warnings"][0]


@pytest.mark.parametrize("counted", [29, 30])
def test_a_missing_repeat_is_undecided(sample, counted):
    def drop_one(document):
        rows_of(document).pop()
        document["results"]["stats"]["successes"] = counted

    assert nofluke.load(sample("promptfoo-before.json", edit=drop_one)).verdict == "undecided"


def test_each_listed_choice_can_be_pasted(sample, refusal):
    message = refusal(sample("promptfoo-matrix.json", "my results.json"))

    choices = [shlex.split(line, comments=True)[0] for line in message.splitlines()[2:]]
    assert choices[:2] == [
        "my results.json#provider=old,prompt=brief",
        "my results.json#provider=old,prompt=2",
    ]
    assert [round(nofluke.load(choice).pass_rate, 2) for choice in choices] == [1, 1, 0.67, 0.67]


def test_two_providers_of_one_file_are_compared(sample):
    name = sample("promptfoo-matrix.json")

    comparison = nofluke.compare(f"{name}#provider=old,prompt=brief", f"{name}#prompt=2,provider=new")

    assert comparison.verdict == "worse"


def test_providers_that_share_an_id_are_numbered(sample, refusal):
    def drop_labels(document):
        for column in document["results"]["prompts"]:
            column["provider"] = "openai:small"

    name = sample("promptfoo-matrix.json", edit=drop_labels)

    assert re.findall(r"#(\S+)'", refusal(f"{name}#prompt=brief")) == [
        "prompt=brief,provider=1",
        "prompt=brief,provider=2",
    ]
    assert nofluke.load(f"{name}#prompt=brief,provider=2").verdict == "failed"


@pytest.mark.parametrize(
    ("choice", "words"),
    [
        ("provider=other", "no results for provider=other"),
        ("scorer=match", "no 'scorer' to choose"),
        ("pass=0.5", "no 'pass' to choose"),
        ("brief", "cannot read the choice"),
    ],
)
def test_a_choice_that_does_not_apply_is_refused(sample, refusal, choice, words):
    assert words in refusal(f"{sample('promptfoo-once.json')}#{choice}")


def test_an_eval_that_was_filtered_is_whole(sample):
    def add_unrun_test(document):
        document["config"]["tests"].append({"description": "left out by --filter-pattern"})

    assert nofluke.load(sample("promptfoo-before.json", edit=add_unrun_test)).verdict == "passed"


def test_a_variable_from_a_file_is_the_same_in_another_checkout(sample):
    def checked_out_in(folder):
        def edit(document):
            document["config"]["basePath"] = folder
            for row in rows_named(document, "refund"):
                row["testCase"]["vars"] = {"question": f"file://{folder}/refund.txt"}

        return edit

    before = sample("promptfoo-before.json", edit=checked_out_in("/laptop/bot"))
    after = sample("promptfoo-after.json", edit=checked_out_in("/runner/bot"))

    assert nofluke.compare(before, after).verdict == "worse"
