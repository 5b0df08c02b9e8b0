"""`run --race`. The agents are simulated: each fails a fixed set of trials, so nothing is left to chance."""

from collections import Counter
from xml.etree import ElementTree

import pytest

import nofluke
from nofluke import Case, NoflukeError, Suite, Trace

BOT = """
    import nofluke

    def answer(text, every):
        return nofluke.Trace("no" if nofluke.current().index % every == 0 else "yes", cost=0.01)
"""
SUITE = """
    agent: {python: "bot.py:answer", params: {every: 1}}
    variants: {bad: {}, good: {params: {every: 20}}}
    trials: 20
    checks: [{equals: yes}]
    cases: [{id: a, input: a}, {id: b, input: b}, {id: c, input: c}]
    gate: {pass_rate: 0.9}
"""


class Field:
    """Variants that each pass a trial if their function of its input and index says so."""

    def __init__(self, **passes):
        self.passes, self.calls = passes, []

    def answer(self, text, name):
        self.calls.append((name, text))
        return Trace("yes" if self.passes[name](text, nofluke.current().index) else "no", cost=0.01)

    def suite(self, **keys):
        settings = {
            "agent": {"python": self.answer},
            "variants": {name: {"params": {"name": name}} for name in self.passes},
            "trials": 10,
            "concurrency": 1,
            "checks": [{"equals": "yes"}],
            "cases": [Case(id=text, input=text) for text in "abcd"],
            "gate": {"pass_rate": 0.9},
        }
        return Suite(**settings | keys)

    @property
    def counts(self):
        return Counter(name for name, _ in self.calls)


def always(text, index):
    return True


def never(text, index):
    return False


def first(trials):
    return lambda text, index: index < trials


def outage(text, index):
    raise nofluke.Ungraded("the provider is down")


def places(run):
    return {one.variant: one.to_dict()["race_place"] for one in run.runs}


def test_variants_that_fall_behind_are_dropped_and_the_winner_gets_every_trial(project):
    field = Field(bad=never, good=always, fades=first(3))

    run = project.run(field.suite(), race=True)

    assert field.counts == {"bad": 8, "good": 40, "fades": 24}
    assert (run.verdict, run.winner.variant, run.winner.pass_rate, run.tied) == ("passed", "good", 1, [])
    assert run.reason.startswith(
        "good won the race of 3 variants, and its rate is flattered by being picked."
    )
    assert run.to_dict()["race"] == {
        "finished": True,
        "winner": "good",
        "tied": [],
        "dropped": ["bad", "fades"],
        "trials": 72,
        "most_trials": 120,
    }
    assert nofluke.load().to_dict() == run.to_dict()
    assert "flatters" in nofluke.load("good").to_dict()["warnings"][0]


def test_a_winner_that_was_perfect_while_it_raced_still_faces_its_whole_gate(project):
    run = project.run(Field(bad=never, fades=first(5)).suite(), race=True)

    assert (run.verdict, run.winner.variant, run.winner.pass_rate) == ("failed", "fades", 0.5)


@pytest.mark.parametrize(("threshold", "verdict"), [(0.8, "passed"), (0.9, "undecided"), (0.95, "failed")])
def test_a_tie_has_a_verdict_only_if_the_gates_agree(project, threshold, verdict):
    field = Field(lower=lambda text, index: index < 9 - (text == "a"), higher=first(9), bad=never)

    run = project.run(field.suite(gate={"pass_rate": threshold}), race=True)

    assert (run.verdict, run.winner, [one.variant for one in run.tied]) == (
        verdict,
        None,
        ["higher", "lower"],
    )
    assert ("Only higher passed the gate, which may be luck" in run.reason) == (verdict == "undecided")


def test_ungraded_trials_get_no_variant_dropped(project):
    run = project.run(Field(good=always, down=outage, bad=never).suite(), race=True)

    assert (run.verdict, places(run)) == ("undecided", {"good": "tied", "down": "tied", "bad": "dropped"})


def test_a_leaders_ungraded_trials_are_no_lead(project):
    run = project.run(Field(down=outage, bad=never).suite(), race=True)

    assert (run.verdict, places(run)) == ("undecided", {"down": "tied", "bad": "tied"})


def test_a_dropped_run_says_so_and_is_no_baseline(project):
    field = Field(good=always, bad=never)
    project.run(field.suite(gate={"pass_rate": 0}), race=True)

    dropped = nofluke.load("bad")

    assert (dropped.verdict, dropped.to_dict()["finished"]) == ("undecided", False)
    assert dropped.reason.startswith("This run was dropped after 2 trials a case, as clearly behind good")
    assert nofluke.compare("bad", "good").verdict == "undecided"
    assert not list(project.folder.rglob("*.lock"))
    with pytest.raises(NoflukeError, match="was dropped from a race"):
        nofluke.run(field.suite(), variant="good", baseline="bad")


@pytest.mark.parametrize("max_cost", [0.05, 0.3, 0.66])
def test_a_race_that_was_cut_short_is_undecided_and_resumes_to_the_same_end(project, max_cost):
    field = Field(bad=never, good=always, fades=first(3))
    stopped = nofluke.run(field.suite(), race=True, max_cost=max_cost)

    resumed = nofluke.run(field.suite(), resume="bad")

    assert (stopped.verdict, stopped.winner) == ("undecided", None)
    assert stopped.reason.startswith("The race has not finished")
    assert (resumed.verdict, resumed.winner.variant) == ("passed", "good")
    assert field.counts == {"bad": 8, "good": 40, "fades": 24}


def test_resuming_a_finished_race_calls_nothing(project):
    field = Field(bad=never, good=always)
    run = nofluke.run(field.suite(), race=True)

    assert nofluke.run(field.suite(), resume="bad").to_dict() == run.to_dict()
    assert [
        one["calls"] for one in nofluke.run(field.suite(), resume="bad", dry_run=True).to_dict()["runs"]
    ] == [0, 0]
    assert len(field.calls) == 48


def test_a_winner_is_regraded_alone_and_a_dropped_run_is_not(project):
    field = Field(bad=never, good=always)
    nofluke.run(field.suite(), race=True)

    regraded = nofluke.regrade("good", field.suite())

    assert (regraded.verdict, regraded.to_dict()["comparison"]) == ("passed", None)
    assert "flatters" in regraded.to_dict()["warnings"][0]
    with pytest.raises(NoflukeError, match="dropped from a race"):
        nofluke.regrade("bad", field.suite())


def test_held_out_and_quarantined_cases_pick_no_winner(project):
    field = Field(good=lambda text, index: text in "ab", bad=lambda text, index: text not in "ab")
    cases = [Case(id=text, input=text, holdout=text in "cde") for text in "abcdefg"]
    gate = {"pass_rate": 0.9, "quarantine": {"f": "a known bug", "g": "another"}}

    run = project.run(field.suite(cases=cases, gate=gate), race=True, holdout=True)

    assert (run.verdict, run.winner.variant, run.winner.pass_rate) == ("failed", "good", 0.4)
    assert {text for name, text in field.calls if name == "bad"} == {"a", "b"}


def test_every_variation_is_tried_before_a_variant_is_dropped(project):
    field = Field(early=lambda text, index: text < "4", late=lambda text, index: text >= "4")
    cases = [Case(id=name, variations=[f"{n}{name}" for n in range(8)]) for name in "abcd"]

    run = project.run(field.suite(cases=cases, trials=8), race=True)

    assert places(run) == {"early": "tied", "late": "tied"}


def test_the_winner_is_gated_on_the_baseline_and_not_on_the_first_variant(project):
    field = Field(bad=never, worse=first(6), good=always)
    nofluke.run(field.suite(gate={}), variant="good", name="main")

    run = nofluke.run(field.suite(gate={}), race=True, variant=["bad", "worse"], baseline="main")

    assert (run.verdict, run.winner.variant) == ("failed", "worse")
    assert "Worse than main" in run.reason


def test_reports_agree_with_the_verdict_of_the_race(project):
    nofluke.run(Field(bad=never, good=always).suite(), race=True, out=["r.xml", "r.md", "r.html"])

    junit = ElementTree.parse(project.folder / "r.xml")
    assert not junit.findall(".//failure") + junit.findall(".//error")
    assert junit.find(".//skipped").get("message").startswith("dropped after 2 trials")
    assert (project.folder / "r.md").read_text().startswith("## ✅ Passed")
    assert "good won the race" in (project.folder / "r.html").read_text()


@pytest.mark.parametrize(
    ("keys", "flags", "message"),
    [
        ({}, {"variant": "good"}, "needs at least two variants"),
        (
            {"cases": [Case(id="a", input="a"), Case(id="b", input="b", when="cases.a.score > 0.8")]},
            {},
            "`when` would",
        ),
        (
            {
                "judge": {"model": "openai:judge", "base_url": "http://127.0.0.1:9/v1"},
                "checks": [{"judge": {"pairwise": {"variant": "good"}}}],
            },
            {},
            "compares with the first variant",
        ),
    ],
)
def test_a_race_that_could_not_be_fair_is_refused_before_any_call(project, keys, flags, message):
    field = Field(good=always, bad=never)

    assert message in project.refusal(field.suite(**keys), race=True, **flags)
    assert not field.calls


def test_recordings_of_different_sizes_cannot_race(project):
    for name, rows in (("few", 2), ("many", 5)):
        project.write_rows(f"{name}.jsonl", [{"case": "a", "input": "a", "output": "yes"}] * rows)
    variants = {name: {"recorded": f"{name}.jsonl"} for name in ("few", "many")}
    suite = Suite(agent={"recorded": "few.jsonl"}, variants=variants, checks=[{"equals": "yes"}])

    assert "differ in their cases or numbers of trials" in project.refusal(suite, race=True)
    assert len(project.run(suite, race=True, trials=2).tied) == 2


@pytest.mark.slow
def test_the_command_exits_by_the_winners_gate_and_show_agrees(project):
    project.write("bot.py", BOT)
    project.write("s.yaml", SUITE)

    finished = project.cli("run", "s.yaml", "--race")

    shown = project.cli("show")
    assert (finished.code, finished.err, shown.code, shown.out) == (0, "", 0, finished.out)
    assert [line.split()[:2] for line in finished.out.splitlines()[3:5]] == [
        ["good", "won"],
        ["bad", "dropped"],
    ]
    assert "PASSED  good won the race of 2 variants" in finished.out
    assert project.cli("show", "bad").code == 3
