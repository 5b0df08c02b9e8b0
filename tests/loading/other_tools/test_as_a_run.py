"""What holds for every tool's results: gates, baselines, reports, secrets and bad files."""

import copy
import gzip
import json
import re
from pathlib import Path

import pytest

import nofluke
from nofluke.files.archives import zipfile

SAMPLES = Path(__file__).parent / "samples"
TOKEN = "made-up-83d1e6b05a9c"


def without_refund(document):
    results = document["results"]
    results["results"] = [row for row in results["results"] if row["testCase"].get("description") != "refund"]
    results["stats"] |= {"successes": 20, "failures": 0}
    del document["config"]["tests"][0]


def edit_refund(document):
    for row in document["results"]["results"]:
        if row["testCase"].get("description") == "refund":
            row["testCase"]["vars"]["question"] = "When is my refund due?"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["promptfoo-{}.json", "inspect-{}.eval"])
def test_the_guides_commands_gate_a_job_and_leave_no_store(project, sample, name):
    before, after = sample(name.format("before")), sample(name.format("after"))

    assert project.cli("baseline", before, "--out", "baseline.json").code == 0
    assert project.cli("compare", "baseline.json", before).code == 0
    worse = project.cli("compare", "baseline.json", after, "--out", "report.html")

    assert worse.code == 1
    assert "1 case regressed (refund)" in worse.out
    assert "I do not know." in (project.folder / "report.html").read_text()
    assert not (project.folder / ".nofluke").exists()


def test_too_few_trials_do_not_pass(sample):
    before, after = sample("promptfoo-once.json", "a.json"), sample("promptfoo-once.json", "b.json")

    assert nofluke.compare(before, after).verdict == "undecided"


def test_a_lost_case_does_not_pass(sample):
    comparison = nofluke.compare(
        sample("promptfoo-before.json"), sample("promptfoo-after.json", edit=without_refund)
    )

    assert comparison.verdict == "undecided"
    assert "lacks 1 case of promptfoo-before.json, such as refund" in comparison.reason


@pytest.mark.parametrize("edit", [without_refund, edit_refund])
@pytest.mark.parametrize(("after", "verdict"), [("before", "no_clear_difference"), ("after", "undecided")])
def test_a_new_or_edited_case_must_pass_every_trial(sample, edit, after, verdict):
    before = sample("promptfoo-before.json", "old.json", edit)

    assert nofluke.compare(before, sample(f"promptfoo-{after}.json")).verdict == verdict


def test_a_new_assertion_that_fails_does_not_pass(sample):
    def add_assertion(document):
        row = document["results"]["results"][0]
        for one in document["results"]["results"]:
            one["testCase"]["assert"].append({"type": "is-json"})
            one["gradingResult"]["componentResults"].append({"pass": one is not row})
        row["success"] = False

    after = sample("promptfoo-before.json", "new.json", add_assertion)

    assert "What is new or edited" in nofluke.compare(sample("promptfoo-before.json"), after).reason


@pytest.mark.parametrize(("answer", "verdict"), [("In 5 days.", "passed"), ("No idea.", "failed")])
def test_a_suite_is_held_to_another_tools_results_by_case_id(sample, answer, verdict):
    answers = {"refund": answer, "hours": "Open 5 days.", "ship": "It takes 5 days."}
    cases = [nofluke.Case(id=name, input=name) for name in answers]
    suite = nofluke.Suite(
        agent=lambda name: answers[name], trials=10, checks=[{"contains": "5 days"}], cases=cases
    )

    run = nofluke.run(suite, baseline=sample("inspect-before.eval") + "#scorer=includes")

    assert run.verdict == verdict
    assert "inspect-before.eval#scorer=includes" in run.reason


@pytest.mark.slow
def test_unfinished_results_cannot_be_a_baseline(project, sample):
    refused = project.cli("baseline", sample("inspect-cancelled.eval"), "--out", "baseline.json")

    assert (refused.code, "has not finished" in refused.err) == (2, True)
    assert not (project.folder / "baseline.json").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["promptfoo-traps.json", "inspect-traps.json", "harbor-job", "tau2.json"])
def test_every_report_can_be_written(project, sample, name):
    endings = ["html", "md", "xml", "json", "csv"]

    shown = project.cli("show", sample(name), *(f"--out=report.{ending}" for ending in endings))

    assert (shown.code, shown.err) == (1, "")
    assert all((project.folder / f"report.{ending}").stat().st_size for ending in endings)


@pytest.mark.slow
def test_a_report_does_not_overwrite_the_results(project, sample):
    name = sample("promptfoo-once.json")

    assert "would be overwritten" in project.cli("show", f"{name}#provider=simulated-bot", "--out", name).err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "unmask"),
    [
        ("promptfoo-traps.json", lambda file: file["config"]["providers"][0]["config"].update(apiKey=TOKEN)),
        ("inspect-traps.json", lambda log: log["eval"]["model_args"].update(team_token=TOKEN)),
    ],
)
def test_a_key_in_the_config_is_blanked_where_an_error_repeats_it(project, sample, name, unmask):
    shown = project.cli("show", sample(name, edit=unmask), "--out=report.html", "--out=rows.jsonl")
    assert project.cli("baseline", name, "--out", "baseline.json").code == 0

    written = [(project.folder / file).read_text() for file in ("report.html", "rows.jsonl", "baseline.json")]
    assert "[secret]" in shown.out
    assert TOKEN not in "".join([shown.out, shown.err, *written])


def test_a_file_that_was_cut_short_is_not_taken_for_a_baseline(project, sample, refusal):
    path = project.folder / sample("promptfoo-before.json")
    path.write_bytes(path.read_bytes()[:9000])

    assert "run the tool again" in refusal(path)


def test_columns_are_refused(sample, refusal):
    assert "--columns is for a file of outcomes" in refusal(sample("tau2.json"), columns={"case": "id"})


def paths_in(value, path=()):
    """Yield the path of each value, within the first item of each list."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value))[:1]:
            yield (*path, key)
            yield from paths_in(value[key], (*path, key))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["promptfoo-once.json", "inspect-traps.json", "tau2.json"])
def test_a_value_of_the_wrong_type_is_read_or_refused_but_never_a_bug(project, sample, name):
    whole = json.loads((project.folder / sample(name)).read_text())
    if "samples" in whole:
        whole["samples"] = [one for one in whole["samples"] if one["id"] == "order 8"]
    outcomes = set()
    for number, path in enumerate(path for path in paths_in(whole) if len(path) < 8):
        parent = document = copy.deepcopy(whole)
        for key in path[:-1]:
            parent = parent[key]
        parent[path[-1]] = [None, "\ud800", [7], {"a": []}, -1][number % 5]
        try:
            outcomes.add(nofluke.load(project.write(f"{number}.json", json.dumps(document))).verdict)
        except nofluke.NoflukeError:
            outcomes.add("refused")
    assert "refused" in outcomes
    assert len(outcomes) > 1


def test_no_sample_names_the_machine_that_made_it():
    for file in filter(Path.is_file, SAMPLES.rglob("*")):
        content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        if file.suffix == ".eval":
            with zipfile.ZipFile(file) as archive:
                content = b"".join(map(archive.read, archive.namelist()))
        assert not re.search(rb"/(tmp|home|root|usr|opt|work)/|https?://(?!127\.0\.0\.1)", content), file.name


@pytest.mark.parametrize("baseline", ["results/old.json#scorer=includes", "logs"])
def test_a_regrade_finds_the_baseline_again(project, sample, baseline):
    sample("inspect-before.eval", "logs/old.eval")
    sample("inspect-unnamed.json", "results/old.json")
    project.write("bot.py", "def answer(text):\n    return text\n")
    suite = "agent: {python: 'bot:answer'}\ntrials: 4\ncases: [{input: a, checks: [{contains: a}]}]\n"
    run = project.run(suite, baseline=baseline)

    assert nofluke.regrade(run).reason == run.reason
