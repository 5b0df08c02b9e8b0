"""A real, very small model as the grounding judge. Whatever it says, the result must follow from it."""

import pytest
from support import LIVE_MODEL

from nofluke import Case, Suite, checks

pytestmark = pytest.mark.live

CONTEXT = ["You can return a bicycle within 30 days."]
ANSWERS = {
    "supported": (["Returns are accepted for 30 days."], CONTEXT),
    "contradicted": (["You can return a bicycle within 90 days."], CONTEXT),
    "no-context": (["You can return a bicycle within 30 days."], []),
}


def test_each_sentence_has_the_judges_verdict_or_the_trial_is_ungraded(project, base_url):
    def agent(_question, name):
        return {"answer": " ".join(ANSWERS[name][0]), "docs": ANSWERS[name][1]}

    suite = Suite(
        agent={"python": agent, "params": {"name": "$meta.name"}},
        judge={"model": f"openai:{LIVE_MODEL}", "base_url": base_url, "settings": {"max_tokens": 70}},
        trials=1,
        concurrency=1,
        timeout=600,
        checks=[checks.Judge(grounded_in="docs", at="answer")],
        cases=[Case(id=name, input="Can I return a bicycle?", meta={"name": name}) for name in ANSWERS],
    )

    run = project.run(suite)

    for row in run.rows:
        (check,), (sentences, context) = row["scores"], ANSWERS[row["case"]]
        (judgement,) = check["judgements"]
        print(row["case"], row["status"], check["reason"], judgement["replies"])
        assert judgement["replies"] and all(judgement["replies"])
        assert context or row["status"] != "passed"
        if row["status"] == "ungraded":
            assert (len(judgement["replies"]), judgement["items"]) == (2, [])
            continue
        claims = [item["verdict"] for item in judgement["items"] if item["verdict"] != "no claim"]
        assert [item["item"] for item in judgement["items"]] == sentences
        assert check["value"] == claims.count("supported") / max(1, len(claims))
        assert check["passed"] == (set(claims) == {"supported"})
    assert run.to_dict()["judge"]["tokens"] > 0
