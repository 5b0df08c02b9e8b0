import json
import random
from dataclasses import dataclass, field

import pytest

import nofluke
from nofluke.features.monitor.settings import load_settings
from nofluke.features.monitor.workflow import Monitor
from nofluke.store.store import store_path
from nofluke.workflows.baselines.save_run import save_baseline

AGENT = """
import json, random
import nofluke

async def answer(number):
    with open("mood.json") as file:
        mood = json.load(file)
    dice = random.Random(nofluke.current().seed)
    if mood.get("outage"):
        raise nofluke.Ungraded("the provider is away")
    sound = dice.random() < mood.get("rate", 1) and number not in mood.get("broken", [])
    output = "right" if sound else mood.get("says", "wrong")
    cost = mood.get("cost", 1) * dice.uniform(0.5, 1.5)
    return nofluke.Trace(output={"answer": output, "cost": cost}, cost=cost)
"""


@dataclass
class Watched:
    """A simulated agent under a monitor whose runs are made in this process, which is quicker."""

    project: object
    hook: object
    said: list = field(default_factory=list)
    dice: random.Random = field(default_factory=lambda: random.Random(1))

    def suite(self, size=5, **keys):
        suite = {
            "name": "shop",
            "agent": {
                "python": "bot.py:answer",
            },
            "checks": [{"equals": "right", "at": "answer"}],
            "cases": [{"id": f"c{number}", "input": number} for number in range(size)],
            "gate": {"baseline": "shop.json"},
            "alerts": [{"webhook": f"{self.hook.url}/T000/hush-hush"}],
        }
        self.project.write("suite.yaml", json.dumps(suite | keys, indent=1))

    def save_baseline(self, trials=30, **mood):
        self.project.write("mood.json", json.dumps(mood))
        nofluke.run("suite.yaml", trials=trials, seed=0)
        save_baseline("latest", store_path(None), self.project.folder / "shop.json")

    def round(self, then=None, **mood):
        """By a new monitor, as under cron. `then` is the agent's mood for a second run."""
        moods = [mood, mood if then is None else then]

        def run(_):
            self.project.write("mood.json", json.dumps(moods.pop(0)))
            return nofluke.run("suite.yaml", seed=self.dice.getrandbits(31)).id

        settings = load_settings("suite.yaml")
        return Monitor("suite.yaml", settings, store_path(None), run, self.said.append).once()

    @property
    def alerts(self):
        return [request.body for request in self.hook.requests]

    @property
    def events(self):
        return [alert["event"] for alert in self.alerts]


@pytest.fixture
def watched(project, serve, monkeypatch):
    monkeypatch.setattr("nofluke.features.monitor.workflow._FIRST_RETRY", 0)
    project.write("bot.py", AGENT)
    watched = Watched(project, serve("ok"))
    watched.suite()
    return watched
