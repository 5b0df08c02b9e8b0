import pytest
from support import LIVE_MODEL, ROOT

pytestmark = pytest.mark.live


def test_the_chat_example_runs_against_a_live_model(project, base_url, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", base_url)

    finished = project.cli("run", ROOT / "examples/chat/suite.yaml", "--json")

    assert finished.code == 0, finished.out + finished.err
    assert finished.json["trials"]["total"] == 9
    assert finished.json["tokens"] > 0
    assert finished.json["cost"] is None


def test_a_live_answer_that_is_wrong_fails_and_an_unpriced_budget_is_ungraded(project, base_url):
    agent = {"model": f"openai:{LIVE_MODEL}", "base_url": base_url, "settings": {"max_tokens": 8}}

    row = project.trial(agent, {"contains": "zebra-1729"}, {"max_cost": 1}, input="Say hello.")

    assert row["output"].strip()
    assert [score["passed"] for score in row["scores"]] == [False, None]


def test_a_live_conversation_runs_through_the_responses_api(project, base_url):
    settings = {"max_tokens": 24}
    agent = {"model": f"openai:{LIVE_MODEL}", "base_url": f"{base_url}/responses", "settings": settings}

    row = project.trial(agent, {"regex": "[a-z]"}, turns=["Say hello.", "Say goodbye."])

    assert (row["status"], row["trace"]["steps"]) == ("passed", 2), row["reason"]
    assert row["tokens"] > 0
