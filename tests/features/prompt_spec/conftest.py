import json
import re

import pytest
from servers import completion

import nofluke


class Desk:
    """A simulated model, which is the agent and, when it is asked for a verdict, the judge."""

    def __init__(self, project):
        self.project = project
        self.calls, self.answer = [], "Done."
        self.verdicts = {}  # By a word of the item: True, False, a score, or text that is no verdict.
        self.asked, self.judged = [], []

    def __call__(self, request):
        body = request.body
        if "You are grading" not in str(body["messages"][-1]["content"]):
            self.asked.append(body)
            if self.calls and body["messages"][-1]["role"] != "tool":
                return completion(None, *self.calls)
            return completion(self.answer)
        prompt = body["messages"][-1]["content"]
        self.judged.append(prompt)
        item, top = re.findall(r"^1\. (.*)", prompt, re.M)[-1], re.search(r"to ([\d.]+) \(best\)", prompt)
        for word, verdict in self.verdicts.items():
            if word in item and isinstance(verdict, str):
                return completion(verdict)
            if word in item and isinstance(verdict, bool) != bool(top):
                break
        else:
            verdict = float(top[1]) if top else True
        given = {"item": 1, "reason": "simulated", "score" if top else "pass": verdict}
        return completion(json.dumps({"items": [given]}), model="simulated-judge")

    def run(self, spec, **keywords):
        return nofluke.run_spec(self.project.write("spec.yaml", spec), **{"trials": 2, **keywords})

    def refusal(self, spec, **keywords):
        with pytest.raises(nofluke.NoflukeError) as refused:
            self.run(spec, **keywords)
        assert not self.asked
        return str(refused.value)


@pytest.fixture
def desk(project, serve, monkeypatch):
    desk = Desk(project)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{serve(desk).url}/v1")
    return desk
