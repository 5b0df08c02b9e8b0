"""Alerts and figures on their way out."""

import json
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families
from servers import DROP, HANG, Answer

import nofluke
from nofluke.features.monitor import delivery
from nofluke.features.monitor.settings import load_settings

pytest_plugins = ["servers"]


def test_an_agents_text_stays_text_in_chat(watched):
    watched.suite(gate={}, cases=[{"id": "<@U1> \x1b[31m", "input": 0}])

    watched.round(rate=0, says="<!channel> <http://127.0.0.1|pay> &amp; @everyone \ud800")

    (alert,) = watched.alerts
    assert "&lt;!channel&gt; &lt;http://127.0.0.1|pay&gt; &amp;amp;" in alert["text"]
    assert not any(live in alert["text"] for live in ("<", ">", "\x1b", "@everyone", "\ud800"))
    assert alert["mrkdwn"] is False


def test_a_receiver_that_is_down_holds_up_no_other_and_catches_up_in_order(watched, serve):
    flaky = serve(*[Answer(503)] * 5, "ok")
    watched.suite(gate={}, alerts=[{"webhook": flaky.url}, {"webhook": watched.hook.url}])

    watched.round(rate=0)
    watched.round()
    assert watched.events == ["started", "ended"]
    watched.round()

    assert [request.body for request in flaky.requests[5:]] == watched.alerts
    assert watched.events == ["started", "ended"]


@pytest.mark.parametrize("reply", [Answer(404, "no /hush-hush"), Answer(302), DROP, HANG])
def test_an_alert_reaches_a_corrected_url_and_no_url_is_kept_or_printed(watched, serve, monkeypatch, reply):
    monkeypatch.setattr(delivery, "_WEBHOOK_SECONDS", 0.1 if reply is HANG else 10)
    wrong = f"{serve(reply).url}/hush-hush"
    watched.suite(gate={}, alerts=[{"webhook": wrong}])
    watched.round(rate=0, says=wrong)
    stored = b"".join(path.read_bytes() for path in (watched.project.folder / ".nofluke").iterdir())
    monkeypatch.setattr(delivery, "_WEBHOOK_SECONDS", 10)

    watched.suite(gate={})
    watched.round(rate=0)

    assert watched.events == ["started"]
    assert "sent again later: the webhook at 127.0.0.1" in watched.said[0]
    assert b"hush-hush" not in stored
    assert "hush-hush" not in f"{watched.said}{watched.alerts}"


def test_a_command_gets_the_alert_on_stdin_and_is_tried_again_if_it_fails(watched):
    watched.project.write(
        "page.py",
        """
        import os, sys
        if not os.path.exists("awake"):
            sys.exit(7)
        open("pages.jsonl", "a").write(sys.stdin.read())
        """,
    )
    watched.suite(gate={}, alerts=[{"command": [sys.executable, "page.py"]}])

    watched.round(rate=0, says="$(touch oops)")
    watched.project.write("awake", "")
    watched.round(rate=0)

    (line,) = (watched.project.folder / "pages.jsonl").read_text().splitlines()
    assert "$(touch oops)" in json.loads(line)["text"]
    assert watched.said[0].endswith("exited with 7")


def test_the_metrics_are_what_prometheus_reads(watched):
    name = 'say "hi"\\\n'
    watched.suite(name=name, monitor={"prometheus": "out/shop.prom"})
    watched.save_baseline()

    done = watched.round(broken=[1])

    families = text_string_to_metric_families((watched.project.folder / "out/shop.prom").read_text())
    samples = [sample for family in families for sample in family.samples]
    assert {sample.labels.pop("suite") for sample in samples} == {name}
    values = {
        (sample.name.removeprefix("nofluke_"), *sample.labels.values()): sample.value for sample in samples
    }
    assert values[("pass_rate",)] == 0.8
    assert (
        values[("baseline_pass_rate",)] == values[("round_success",)] == values["incident", "critical"] == 1
    )
    assert (values["case_pass_rate", "c1"], values["trials", "failed"]) == (0, 10)
    assert values[("cost_dollars",)] == done.runs[-1].cost
    assert values[("undelivered_alerts",)] == 0
    assert ("tokens",) not in values


def test_each_round_is_posted_and_a_dashboard_that_is_down_stops_nothing(watched, serve, monkeypatch):
    board = serve(Answer(500), "ok")
    monkeypatch.setenv("BOARD", "open-sesame")
    post = {"webhook": board.url, "headers": {"Authorization": "Bearer ${BOARD}"}}
    watched.suite(gate={}, monitor={"post": post, "prometheus": "bot.py/shop.prom"})

    watched.round(rate=0)
    done = watched.round()

    assert watched.events == ["started", "ended"]
    assert [request.body["pass_rate"] for request in board.requests] == [0, 1]
    assert board.requests[1].body["runs"][0]["cost"] == done.runs[0].cost
    assert board.requests[1].headers["authorization"] == "Bearer open-sesame"
    assert "were not posted" in str(watched.said)
    assert "cannot write" in str(watched.said)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("alerts: [{webhok: 'https://127.0.0.1/hush-hush'}]", "did you mean webhook?"),
        ("alerts: [{webhook: 'hooks.test/hush-hush'}]", "the webhook is not a URL"),
        ("alerts: [{webhook: ['https://127.0.0.1/hush-hush']}]", "should be one URL"),
        ("alerts: [['https://127.0.0.1/hush-hush']]", "needs a `webhook` or a `command`"),
        (
            "alerts: [{webhook: 'https://127.0.0.1/hush-hush', command: [sh]}]",
            "either a webhook or a command",
        ),
        ("alerts: [{webhook: '${NOT_SET_ANYWHERE}'}]", "NOT_SET_ANYWHERE is not set"),
        ("alerts: [{command: [no-such-pager]}]", "no program 'no-such-pager'"),
        ("monitor: {remind: 4}", "should be a time such as"),
        ("monitor: {keep: 6m}", "could be taken for months"),
        ("monitor: {keep: 0}", "should be a number of runs above 0"),
        ("monitor: {post: {url: 'https://127.0.0.1/hush-hush'}}", "unknown key 'url'"),
    ],
)
def test_bad_settings_are_refused_without_quoting_a_url(project, keys, message):
    project.write("suite.yaml", f"agent: bot.py:answer\n{keys}\n")

    with pytest.raises(nofluke.NoflukeError) as refused:
        load_settings("suite.yaml")

    assert str(refused.value).startswith("suite.yaml:2: ")
    assert message in str(refused.value)
    assert "hush" not in str(refused.value)


def test_a_plain_run_needs_no_variable_of_the_alerts_and_sends_nothing(watched):
    watched.suite(gate={}, alerts=[{"webhook": "${NOT_SET_ANYWHERE}"}, {"webhook": watched.hook.url}])
    watched.project.write("mood.json", '{"rate": 0}')

    assert nofluke.run("suite.yaml").verdict == "failed"
    assert watched.alerts == []
