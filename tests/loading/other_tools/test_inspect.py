"""Inspect's logs, as the real tool wrote them."""

import json
import struct

import pytest

import nofluke
from nofluke.files.archives import zipfile


def sample_named(document, name):
    return next(one for one in document["samples"] if one["id"] == name)


def repack(name, change):
    """Write an archive again, with what `change` makes of its members, as pairs of name and content."""
    with zipfile.ZipFile(name) as archive:
        members = [(member, archive.read(member)) for member in archive.namelist()]
    with zipfile.ZipFile(name, "w", zipfile.ZIP_ZSTANDARD) as archive:
        for member, content in change(members):
            archive.writestr(member, content)
    return name


@pytest.fixture
def traps(sample):
    return {case.id: case.trials[0] for case in nofluke.load(sample("inspect-traps.json")).cases}


def test_epochs_are_the_trials_of_a_sample(sample):
    run = nofluke.load(sample("inspect-after.eval"))

    counts = {case.id: (case.passed, case.failed) for case in run.cases}
    assert counts == {"refund": (0, 10), "hours": (10, 0), "ship": (10, 0)}
    trial = next(trial for trial in run.trials if trial.case == "refund")
    assert (trial.expected, trial.output, trial.trace.tokens) == ("5 days", "I do not know.", 17)


def test_each_kind_of_score_and_error_has_its_status(traps):
    assert {name: (trial.status, trial.score) for name, trial in traps.items()} == {
        "yes": ("passed", 1),
        "order 7": ("passed", 1),
        "order 8": ("passed", 1),
        "partial": ("failed", 0.5),
        "number": ("failed", 0.25),
        "no answer": ("failed", 0),
        "unscored": ("ungraded", None),
        "grader down": ("ungraded", None),
        "crash": ("error", 0),
    }


def test_a_pass_mark_lets_partial_scores_pass(sample):
    run = nofluke.load(sample("inspect-traps.json") + "#pass=0.5")

    statuses = {trial.case: trial.status for trial in run.trials}
    assert (statuses["partial"], statuses["number"]) == ("passed", "failed")


def test_tool_calls_have_their_results_and_errors(traps):
    (found,), (failed,) = traps["order 7"].trace.tool_calls, traps["order 8"].trace.tool_calls

    assert (found.name, found.args, found.error) == ("find_order", {"number": 7}, None)
    assert found.result.startswith("It will ship today.")
    assert failed.error == "no such order"


def test_an_attachment_is_replaced_by_its_text(sample):
    def attach(document):
        one = sample_named(document, "yes")
        one["messages"][0]["content"], one["attachments"] = "attachment://abc", {"abc": "the long text"}

    run = nofluke.load(sample("inspect-traps.json", edit=attach))

    assert next(t for t in run.trials if t.case == "yes").trace.messages[0]["content"] == "the long text"


@pytest.mark.parametrize(
    "change",
    [
        {"invalidation": {"author": "someone"}},
        {"scores": None},
        {"scores": {"varied": {"value": "I", "explanation": "Grade not found in model output: hm"}}},
        {"scores": {"varied": {"value": 0, "reason": "grader_failed"}}},
    ],
)
def test_a_sample_without_a_sound_score_is_ungraded(sample, change):
    run = nofluke.load(sample("inspect-traps.json", edit=lambda log: sample_named(log, "yes").update(change)))

    assert next(trial.status for trial in run.trials if trial.case == "yes") == "ungraded"


@pytest.mark.parametrize("value", [[1, 0], "great", float("inf")])
def test_a_score_with_no_single_number_is_refused(sample, refusal, value):
    def edit(document):
        sample_named(document, "yes")["scores"]["varied"]["value"] = value

    assert "varied gave sample 'yes' the score" in refusal(sample("inspect-traps.json", edit=edit))


def test_scorers_and_their_parts_are_listed(sample, refusal):
    message = refusal(sample("inspect-unnamed.json", "log.json"))

    scorers = ["includes", "match", "parts.right", "parts.stars"]
    assert message.split()[-4:] == [f"'log.json#scorer={name}'" for name in scorers]


def test_a_score_above_one_needs_a_pass_mark(sample, refusal):
    name = sample("inspect-unnamed.json") + "#scorer=parts.stars"

    assert f"'{name},pass=4'" in refusal(name)
    assert [nofluke.load(f"{name},pass={mark}").pass_rate for mark in (4, 5)] == [1, 0]


def test_samples_that_inspect_numbered_are_matched_by_content(sample):
    before, after = sample("inspect-unnamed.json"), sample("inspect-reversed.json")

    comparison = nofluke.compare(f"{before}#scorer=parts.right", f"{after}#scorer=parts.right")

    assert comparison.verdict == "worse"
    assert "1 case regressed (3)" in comparison.reason


@pytest.mark.parametrize("other", ["scorer=match", "scorer=includes,pass=0.5"])
def test_results_that_were_graded_differently_are_not_compared(sample, other):
    name = sample("inspect-unnamed.json")

    assert nofluke.compare(f"{name}#scorer=includes", f"{name}#{other}").verdict == "undecided"


def test_cached_replies_are_refused_with_the_fix(sample, refusal):
    assert "without --cache" in refusal(sample("inspect-cached.eval"))


def test_a_graders_calls_may_be_cached_and_are_not_the_agents_tokens(sample):
    def add_grader(document):
        events = sample_named(document, "yes")["events"]
        events.append(next(event for event in events if event["event"] == "model") | {"cache": "read"})

    run = nofluke.load(sample("inspect-traps.json", edit=add_grader))

    assert next(trial.trace.tokens for trial in run.trials if trial.case == "yes") == 17


@pytest.mark.parametrize("name", ["inspect-cancelled.eval", "inspect-killed.eval"])
def test_a_log_that_was_stopped_is_undecided(sample, name):
    run = nofluke.load(sample(name))
    comparison = nofluke.compare(sample("inspect-before.eval"), name)

    assert (run.verdict, run.reason) == ("undecided", "The run has not finished: 4 of 9 trials are done.")
    assert comparison.verdict == "undecided"
    assert f"{name}: these results are not whole: the log's status is" in comparison.to_dict()["warnings"][0]


def test_a_successful_log_that_lacks_a_sample_is_undecided(sample):
    name = repack(sample("inspect-after.eval"), lambda members: [m for m in members if "refund" not in m[0]])

    assert nofluke.load(name).verdict == "undecided"


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_a_sample_that_was_written_again_counts_once(sample):
    def retry(members):
        name = "samples/hours_epoch_1.json"
        again = json.loads(dict(members)[name]) | {"scores": {"includes": {"value": "I"}}}
        return [*members, (name, json.dumps(again))]

    run = nofluke.load(repack(sample("inspect-before.eval"), retry))

    assert [(case.passed, case.failed) for case in run.cases if case.id == "hours"] == [(9, 1)]


def test_a_folder_names_its_only_log_or_lists_them(sample, refusal):
    sample("inspect-before.eval", "logs/a.eval")
    assert nofluke.load("logs#scorer=includes").verdict == "passed"

    sample("inspect-after.eval", "logs/b.eval")
    assert refusal("logs").split()[-2:] == ["logs/a.eval", "logs/b.eval"]


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-300], lambda data: data[:900] + bytes(99) + data[999:]]
)
def test_a_damaged_archive_is_refused(project, sample, refusal, damage):
    path = project.folder / sample("inspect-before.eval")
    path.write_bytes(damage(path.read_bytes()))

    assert "cannot read this archive" in refusal(path)


def test_an_archive_that_unzips_to_too_much_is_refused(sample, refusal):
    name = repack(sample("inspect-before.eval"), lambda members: [*members, ("samples/x.json", bytes(2**25))])

    assert "unzips to over 300 times its size" in refusal(name)


@pytest.mark.parametrize(
    ("size", "words"), [(2**29, "unzips to over 256 MB"), (9, "cannot read this archive")]
)
def test_a_members_declared_size_is_held_to(project, sample, refusal, size, words):
    path = project.folder / sample("inspect-before.eval")
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.rindex(b"PK\x01\x02") + 24, size)
    path.write_bytes(data)

    assert words in refusal(path)


@pytest.mark.parametrize(("now", "verdict"), [(0.2, "worse"), (0.9, "no_clear_difference")])
def test_scores_that_fall_below_the_pass_mark_are_compared(sample, now, verdict):
    def scored(value):
        def edit(document):
            for one in document["samples"]:
                one["scores"] = {"includes": {"value": value - one["epoch"] / 100 if one["id"] == 1 else 1}}
            document["results"]["scores"] = []

        return edit

    before = sample("inspect-unnamed.json", "before.json", scored(0.9))
    after = sample("inspect-unnamed.json", "after.json", scored(now))

    assert nofluke.compare(before, after).verdict == verdict


@pytest.mark.parametrize("change", [{"status": "error"}, {"status": "started"}, {"invalidated": True}])
def test_a_log_with_every_sample_must_also_have_ended_well(sample, change):
    name = sample("inspect-unnamed.json", edit=lambda log: log.update(change))

    assert nofluke.load(f"{name}#scorer=includes").verdict == "undecided"
