"""What a judge is shown of a case's files, and of the images in its messages."""

import json
import sys

import pytest
from judges import judge, reply
from media import GIF, PDF, PNG, asking_about, base64, data_url, image_part, png
from servers import claude, completion, failure
from support import needs_providers

import nofluke
from nofluke import Case, Suite, Trace
from nofluke.store.store import Store, store_path

pytest_plugins = ["servers"]

RIGHT = {"judge": {"checklist": ["It is right."]}}
YES = json.dumps({"items": [{"item": 1, "reason": "so it is", "pass": True}]})


@pytest.fixture(autouse=True)
def files(project):
    project.write("cat.png", PNG)
    project.write("terms.pdf", PDF)
    project.write("notes.txt", "the cat is called Tom")
    project.write("repo/main.py", "print('the repository')")
    project.write("repo/logo.png", png(seed=1))
    project.write("shop.db", b"SQLite format 3\0")


def bot(_):
    return "a cat"


def suite_of(agent, judge, check=RIGHT, **case):
    case = Case(id="a", **({} if "messages" in case else {"input": "Look."}) | case)
    return Suite(agent=agent, judge=judge, trials=1, checks=[check], cases=[case])


def content_of(server):
    return server.requests[-1].body["messages"][-1]["content"]


def fingerprints():
    """Return those of the latest run's check, and of its judge for a calibration."""
    with Store(store_path(None)) as store:
        run = store.find_run("latest")
        return store.cases(run)[0].check_fingerprints[0], run.judge["fingerprint"]


@pytest.mark.parametrize("as_agent", [False, True])
def test_the_judge_gets_a_model_agents_files_as_the_agent_does(project, serve, as_agent):
    agent, server = serve(completion("a cat")).agent(), serve(completion(YES))
    written = {"agent": server.agent()} if as_agent else server.agent()

    run = project.run(suite_of(agent, written, files=["cat.png", "terms.pdf", "notes.txt"]))

    text, image, document = content_of(server)
    assert run.verdict == "passed"
    assert (image, document["file"]["file_data"]) == (image_part(PNG), data_url(PDF, "application/pdf"))
    assert "Attached, in this order: image 1, document 2." in text["text"]
    assert 'name="notes.txt">\nthe cat is called Tom\n' in text["text"]
    assert "base64" not in text["text"]


@pytest.mark.parametrize("prompt", [None, "The user asked {{input}}. Grade {{output}}."])
def test_an_image_in_the_messages_reaches_the_judge_as_an_image(project, serve, prompt):
    server = serve(completion(YES))

    project.run(suite_of(bot, server.agent(prompt=prompt), messages=asking_about(PNG)))

    text, image = content_of(server)
    assert image == image_part(PNG)
    assert "What is this?\n[image 1]" in text["text"]
    assert "base64" not in text["text"]


def test_it_does_so_too_if_the_agent_reports_the_conversation(project, serve):
    server = serve(completion(YES))
    messages = [
        *asking_about(PNG),
        {"role": "assistant", "content": "Hm."},
        {"role": "user", "content": "Well?"},
    ]

    project.run(
        suite_of(lambda _: Trace(output="a cat", messages=messages), server.agent(), messages=messages)
    )

    assert content_of(server)[1:] == [image_part(PNG)]


def test_a_pairwise_judge_gets_the_image_in_both_orders(project, serve):
    server = serve(completion('{"reason": "alike", "winner": "tie"}'))

    project.run(suite_of(bot, server.agent(), {"judge": {"pairwise": "a dog"}}, files=["cat.png"]))

    assert [request.text.count(base64(PNG)) for request in server.requests] == [1, 1]


@needs_providers
def test_a_judge_at_anthropic_gets_an_image_block(project, serve):
    server = serve(claude(YES))

    project.run(suite_of(bot, server.agent("anthropic:claude-sonnet-5-5"), messages=asking_about(GIF)))

    assert content_of(server)[1]["source"] == {
        "type": "base64",
        "media_type": "image/gif",
        "data": base64(GIF),
    }


def test_a_python_agents_repository_changes_neither_the_prompt_nor_a_fingerprint(project, serve):
    server = serve(completion(YES))
    project.run(suite_of(bot, server.agent()))
    without = content_of(server), fingerprints()

    run = project.run(suite_of(bot, server.agent(), files=["repo", "shop.db", "notes.txt"]))

    assert run.verdict == "passed"
    assert (content_of(server), fingerprints()) == without


def test_a_python_agents_image_goes_to_the_judge_unless_files_is_false(project, serve):
    server, files = serve(completion(YES)), ["repo", "shop.db", "cat.png"]
    project.run(suite_of(bot, server.agent()))
    without = content_of(server), fingerprints()

    project.run(suite_of(bot, server.agent(), files=files))

    assert content_of(server)[1:] == [image_part(PNG)]
    assert not set(fingerprints()) & set(without[1]), "a judge that sees more is another judge"
    project.run(suite_of(bot, server.agent(files=False), files=files))
    assert (content_of(server), fingerprints()) == without


def test_files_true_sends_a_python_agents_text_and_refuses_the_rest(project, serve):
    server = serve(completion(YES))

    assert "repo is a folder" in project.refusal(suite_of(bot, server.agent(files=True), files=["repo"]))
    assert "write true or false" in project.refusal(suite_of(bot, server.agent(files="all")))
    assert not server.requests
    project.run(suite_of(bot, server.agent(files=True), files=["notes.txt"]))
    assert "called Tom" in content_of(server)


def test_every_variants_judge_sees_the_same_files(project, serve):
    server = serve(completion(YES))
    suite = suite_of(bot, server.agent(), files=["notes.txt"])
    suite.variants = {"code": None, "model": serve(completion("a cat")).agent()}

    project.run(suite, variant=["code", "model"])

    first, second = (request.text for request in server.requests)
    assert first == second
    assert "called Tom" in first


@pytest.mark.parametrize("is_model", [False, True])
def test_a_judge_that_reads_no_images_grades_only_if_it_is_told_to_do_without(project, serve, is_model):
    refusal = failure(400, "image_url is only supported by certain models")
    server = serve(lambda asked: refusal if "image_url" in asked.text else completion(YES))
    agent = serve(completion("a cat")).agent() if is_model else bot

    blind = project.run(suite_of(agent, server.agent(), files=["cat.png"]))
    told = project.run(suite_of(agent, server.agent() | {"files": False}, files=["cat.png"]))

    assert (blind.verdict, told.verdict) == ("undecided", "passed")
    assert "set `files: false`" in blind.rows[0]["reason"]


@pytest.mark.parametrize("case", [{"files": ["cat.png"]}, {"messages": asking_about(PNG)}])
def test_an_http_judge_is_refused_for_a_python_agents_image(project, serve, case):
    refusal = project.refusal(suite_of(bot, {"agent": {"http": serve(YES).url}}, **case))

    assert "the judge cannot see" in refusal and "set `files: false`" in refusal


def test_a_document_too_large_for_a_model_stops_only_a_suite_whose_judge_needs_it(project, serve):
    project.write("scan.pdf", PDF + bytes(21 * 2**20))
    written = serve(completion(YES)).agent()

    assert "set `files: false`" in project.refusal(suite_of(bot, written, files=["scan.pdf"]))
    assert project.run(suite_of(bot, written, {"contains": "cat"}, files=["scan.pdf"])).verdict == "passed"


def test_a_python_or_command_judge_finds_the_image_in_its_folder(project):
    def function(prompt):
        assert "In your working folder, image 1 is attachment-1.png." in prompt
        return reply(prompt, lambda *_: (nofluke.current().folder / "attachment-1.png").read_bytes() == PNG)

    script = f"import os; assert os.listdir() == ['attachment-1.png']; print({YES!r})"

    for written in (function, {"agent": {"command": [sys.executable, "-c", script]}}):
        assert project.run(suite_of(bot, written, messages=asking_about(PNG))).verdict == "passed"


def test_an_http_judge_is_refused_for_a_model_agents_image(project, serve):
    agent, server = serve(completion("a cat")), serve(YES)

    refusal = project.refusal(suite_of(agent.agent(), {"agent": {"http": server.url}}, files=["cat.png"]))

    assert "the judge cannot see cat.png" in refusal
    assert not agent.requests


def test_a_data_url_that_is_no_image_stays_in_the_prompt(project):
    url, simulated = data_url(b"a riddle to be decoded", "text/plain"), judge(lambda *_: True)

    project.run(suite_of(bot, simulated, input=f"Decode {url}"))

    assert url in simulated.prompts[0]


def test_a_regrade_and_a_calibration_show_the_judge_the_files(project, serve):
    agent, server = serve(completion("a cat")), serve(completion(YES))
    files = ["cat.png", "notes.txt"]
    project.run(suite_of(agent.agent(), server.agent(), {"contains": "cat"}, files=files))
    suite = suite_of(agent.agent(), server.agent(), files=files)
    project.write("labels.csv", "case,output,human\na,a cat,pass\n")

    nofluke.regrade("latest", suite)
    nofluke.calibrate("labels.csv", suite=suite, out="judge.json")

    regraded, calibrated = (request.text for request in server.requests)
    assert len(agent.requests) == 1
    assert regraded == calibrated
    assert base64(PNG) in regraded and "called Tom" in regraded
    assert json.loads((project.folder / "judge.json").read_text())["checks"][0]["judge"] == fingerprints()[1]


def test_a_baseline_holds_for_an_unchanged_suite_with_images(project, serve):
    suite = suite_of(serve(completion("a cat")).agent(), serve(completion(YES)).agent(), files=["cat.png"])
    suite.trials, suite.gate = 20, nofluke.Gate(baseline="base.json")
    project.run(suite)
    nofluke.accept(suite)

    assert project.run(suite).verdict == "passed"
    assert "base64" not in (project.folder / "base.json").read_text()


@pytest.mark.slow
def test_a_failure_with_files_is_kept_with_its_checks_unchanged(project, serve):
    agents = {"agent": serve(completion("a dog")).agent(), "judge": serve(completion(YES)).agent()}
    case = {
        "id": "a",
        "input": "Look.",
        "files": ["cat.png", "notes.txt"],
        "checks": [RIGHT, {"contains": "cat"}],
    }
    project.run(project.write("suite.yaml", json.dumps(agents | {"trials": 1, "cases": [case]})))

    kept = project.cli("keep", "latest", "a", "--to", "kept.yaml")

    assert kept.code == 0, kept.err
    assert "have changed" not in kept.out + kept.err
    assert project.run(project.folder / "kept.yaml", trials=1).rows[0]["status"] == "failed"
