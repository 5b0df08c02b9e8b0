"""Only a reply with a known normal finish is an answer."""

import pytest
from servers import completion

pytest_plugins = ["servers"]

FORBIDDING = ({"not_contains": "rude"}, {"not_called": "refund"})


def ended(finish, text="Sure", **fields):
    return {"choices": [{"finish_reason": finish, "message": {"content": text}, **fields}]}


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        *((ended(finish), "passed") for finish in ("STOP", "eos", "end_turn", None)),
        (ended("stop", native_finish_reason="its_own_word"), "passed"),
        (ended("content_filter: RECITATION"), "error"),
        ({"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}, "error"),
        (ended("function_call_filter: MALFORMED_FUNCTION_CALL", None), "error"),
        (ended("stop", native_finish_reason="SAFETY"), "error"),
        (ended("error", native_finish_reason="MALFORMED_FUNCTION_CALL"), "error"),
        (ended("tool_calls", None), "error"),
        (ended("stop", None), "error"),
        (ended("stop", ""), "passed"),
        (ended("stop", "<think>Hm.</think>"), "error"),
        (ended("stop", message={"content": None, "reasoning_content": "Hm."}), "error"),
        (ended("insufficient_system_resource"), "ungraded"),
        (ended("stop", error={"message": "upstream died"}), "ungraded"),
        (ended("a_new_reason"), "ungraded"),
        (ended(None, ""), "ungraded"),
        (ended("length"), "ungraded"),
        (ended("model_length"), "ungraded"),
    ],
)
def test_a_reply_passes_a_not_check_only_if_it_ended_normally(project, serve, reply, status):
    assert project.trial(serve(reply).agent(retries=0), *FORBIDDING)["status"] == status


def test_a_cut_off_reply_still_fails_on_what_it_does_say(project, serve):
    assert project.trial(serve(ended("length", "How rude")).agent(), *FORBIDDING)["status"] == "failed"


def test_a_cut_in_an_earlier_turn_counts(project, serve):
    agent = serve(ended("length"), completion("Bye")).agent()

    row = project.trial(agent, {"not_contains": "rude", "of": "replies"}, turns=["a", "b"])

    assert row["status"] == "ungraded"
    assert "cut off at the token cap" in row["reason"]
