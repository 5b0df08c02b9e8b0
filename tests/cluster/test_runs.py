"""A run on a cluster is the run that it would have been here."""

import json
import os
import random
import time
from itertools import accumulate

import pytest
from clusters import WORKERS_KEY
from servers import Answer, completion, failure
from support import ROOT

import nofluke
from nofluke.workflows.baselines.save_run import save_baseline

pytestmark = pytest.mark.slow

pytest_plugins = ["servers"]

SEEDED = """
    import random, nofluke

    async def answer(question, rate=0.7):
        return "yes" if random.Random(nofluke.current().seed).random() < rate else "no"
"""


def results(run):
    keys = ("variant", "case", "trial", "status", "score", "reason", "output", "input")
    return sorted([str(row.get(key)) for key in keys] for row in run.rows)


def test_code_files_fixtures_and_judges_reach_the_workers_and_an_edit_does_too(project, cluster):
    project.write("shop/__init__.py", "")
    project.write("shop/prices.py", "TEA = 3")
    project.write("shared/cases.csv", "id,input,expected\ntea,tea,3\n")
    project.write("shared/stock/.hidden/note.txt", "plenty")
    project.write("evals/judges.py", (ROOT / "tests/judges.py").read_text().replace("from servers", "#"))
    project.write(
        "evals/agent.py",
        """
        import os, nofluke, shop, judges

        def till(case):
            yield {"sold": 0}

        def state(till):
            return till

        def answer(item):
            from shop.prices import TEA
            trial = nofluke.current()
            trial.fixture["sold"] += 1
            if item == "stock":
                (trial.folder / "seen.txt").write_text((trial.folder / "stock/.hidden/note.txt").read_text())
            return {"price": TEA, "parent": os.getppid()}

        def judge(prompt):
            return judges.reply(prompt, lambda output, item: '"price": 3' in output)
        """,
    )
    suite = project.write(
        "evals/suite.yaml",
        """
        agent: {python: "agent.py:answer", tool_calls_at: calls}
        judge: {agent: {python: "agent.py:judge"}}
        fixture: agent.py:till
        state: agent.py:state
        trials: 6
        checks:
          - {equals: 1, of: state, at: sold}
          - judge: {checklist: [The price is right]}
        cases:
          - file: ../shared/cases.csv
          - {id: stock, input: stock, files: [../shared/stock]}
        """,
    )

    run = project.run(suite, dask=cluster.address)

    assert (run.verdict, len(run.rows), run.to_dict()["judge"]["calls"]) == ("passed", 12, 12)
    assert {row["output"]["parent"] for row in run.rows} == {one.pid for one in cluster.workers}
    assert "an output had no 'calls'" in str(run.to_dict()["warnings"])
    assert "plenty" in (project.folder / "rows.jsonl").read_text()
    project.write("shop/prices.py", "TEA = 4")
    assert project.run(suite, dask=cluster.address, trials=1, concurrency=1).pass_rate == 0


def test_trials_auto_and_saved_outputs_give_what_they_give_here(project, cluster):
    project.write("agent.py", SEEDED)
    cases = [{"id": f"c{n}", "input": f"a{n}", "variations": [f"b{n}", f"c{n}"]} for n in range(6)]

    def suite(rate, **keys):
        agent = {"python": "agent.py:answer", "params": {"rate": rate}}
        return (
            json.dumps({"agent": agent, "checks": [{"equals": "$baseline"}], "cases": cases, **keys}) + "\n"
        )

    project.run(suite(1), trials=20)
    save_baseline("latest", project.folder / ".nofluke/runs.db", project.folder / "base.json")
    worse = suite(0.8, trials="auto", seed=3, gate={"baseline": "base.json"})

    here, there = project.run(worse), project.run(worse, dask=cluster.address)

    assert results(there) == results(here)
    assert (there.verdict, there.reason) == ("failed", here.reason)
    assert max(row["trial"] for row in there.rows) > 4


def test_a_suite_made_in_python_runs_its_variants_against_each_other(project, cluster):
    def agent(question, shift):
        return f"{random.Random(nofluke.current().seed).random() + shift:.3f}"

    def judge(prompt):
        a, b = (float(prompt.split(f'name="output {side}">\n')[1].split()[0]) for side in "AB")
        return json.dumps({"reason": "higher", "winner": "A" if a > b else "B"})

    suite = nofluke.Suite(
        agent={"python": agent, "params": {"shift": 0}},
        variants={"old": {}, "new": {"params": {"shift": 1}}},
        judge=judge,
        checks=[{"judge": {"pairwise": {"variant": "old"}}}],
        cases=[nofluke.Case(input="hi")],
        seed=1,
    )

    here, there = (project.run(suite, variant=["old", "new"], dask=dask) for dask in (None, cluster.address))

    assert results(there) == results(here)
    assert there.runs[1].to_dict()["pairwise"]["won"] == 10


def test_concurrency_and_max_cost_hold_across_the_workers(project, cluster):
    project.write(
        "agent.py",
        f"""
        import pathlib, time, nofluke

        def answer(question):
            began, index = time.time(), nofluke.current().index
            eleventh = pathlib.Path({str(project.folder / "eleventh")!r})
            if index == 11:
                eleventh.touch()
            while index == 10 and not eleventh.exists():  # So that at least these two overlap.
                time.sleep(0.02)
            time.sleep(0.05)
            return nofluke.Trace(output=[began, time.time()], cost=0.25)
        """,
    )
    suite = 'agent: "agent.py:answer"\ntrials: 90\ncases: [{input: hi, checks: [{min_length: 1}]}]\n'

    run = project.run(suite, dask=cluster.address, concurrency=4, max_cost=10)

    steps = sorted(step for row in run.rows for step in zip(row["output"], (1, -1), strict=True))
    assert 1 < max(accumulate(change for _, change in steps)) <= 4
    assert (len(run.rows), run.verdict) == (40, "undecided")


def test_the_workers_share_one_rate_limit_and_use_their_own_key(project, cluster, serve, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "placeholder")
    times = []
    server = serve(lambda asked: times.append(time.monotonic()) or completion(asked.headers["authorization"]))
    agent = server.agent(api_key="${SHOP_KEY}", requests_per_minute=200, price={"input": 1, "output": 1})
    suite = nofluke.Suite(
        agent=agent, trials=20, cases=[nofluke.Case(input="hi", checks=[{"contains": "sk-"}])]
    )

    run = project.run(suite, dask=cluster.address)

    assert {(row["status"], row["output"]) for row in run.rows} == {("passed", "Bearer [secret]")}
    assert {asked.headers["authorization"] for asked in server.requests} == {f"Bearer {WORKERS_KEY}"}
    assert max(times) - min(times) > 4  # One limit takes 5.7 s, and a limit for each worker 2.7 s.
    stored = b"".join(
        path.read_bytes() for path in project.folder.glob(".nofluke/runs.db*") if path.is_file()
    )
    assert WORKERS_KEY.encode() not in stored


def test_an_http_agent_runs_on_the_workers(project, cluster, serve):
    server = serve(Answer(body="hello"))
    case = nofluke.Case(input="hi", checks=[{"equals": "hello"}])

    run = project.run(nofluke.Suite(agent={"http": server.url}, trials=2, cases=[case]), dask=cluster.address)

    assert [row["status"] for row in run.rows] == ["passed", "passed"]


def test_a_rejected_key_stops_the_run_with_2_and_is_not_shown(project, cluster, serve, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "placeholder")
    server = serve(failure(401, f"{WORKERS_KEY} is not a key"))
    agent = server.agent(api_key="${SHOP_KEY}", price={"input": 1, "output": 1})
    project.write(
        "s.yaml", json.dumps({"agent": agent, "cases": [{"input": "a", "checks": [{"equals": "b"}]}]})
    )

    done = project.cli("run", "s.yaml", "--dask", cluster.address, "--concurrency", 1)

    assert done.code == 2
    assert "on a Dask worker, the API key was rejected" in done.err
    assert f"--dask {cluster.address}" in done.err
    assert WORKERS_KEY not in done.out + done.err + cluster.log
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("variable", "said"),
    [
        ("SHOP_REGION", "the agent's `params` is not the same as on the client"),
        ("SHOP_OWNER", "the environment variable SHOP_OWNER is not set"),
    ],
)
def test_a_worker_that_would_test_another_agent_is_refused(project, cluster, monkeypatch, variable, said):
    monkeypatch.setenv(variable, "south-east")
    project.write("agent.py", SEEDED)
    agent = {"python": "agent.py:answer", "params": {"rate": f"${{{variable}}}"}}
    suite = json.dumps({"agent": agent, "cases": [{"input": "a", "checks": [{"equals": "b"}]}]}) + "\n"

    assert f"on a Dask worker, {said}" in project.refusal(suite, dask=cluster.address, concurrency=1)


def test_secrets_the_store_and_tooling_stay_behind(project, cluster, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "sk-only-the-client-has-this")
    for name in (".env", "prod.env", ".git/config", ".ssh/id", "env/pyvenv.cfg", "repo/.env.local", "repo/a"):
        project.write(name, "text")
    project.write("notes.txt", "the key is sk-only-the-client-has-this")
    project.write("kept.txt", "text")
    (project.folder / "settings").symlink_to(project.folder / ".env")
    project.write("list.sh", '#!/bin/sh\ncd "$(dirname "$0")" && find . -type f -o -type l').chmod(0o755)
    suite = "agent: {command: [./list.sh], env: {KEY: '${SHOP_KEY}'}}\n"
    suite += "cases: [{input: a, checks: [{min_length: 1}]}]\n"

    run = project.run(suite, dask=cluster.address, trials=1, store="results.db")

    assert sorted(run.rows[0]["output"].split()) == ["./kept.txt", "./list.sh", "./repo/a", "./suite.yaml"]
    assert "notes.txt was not sent to Dask's workers, as it holds the value of SHOP_KEY" in str(run.to_dict())


def test_what_cannot_be_sent_is_refused_before_any_connection(project, closed_url, monkeypatch):
    address = closed_url.replace("http", "tcp")
    monkeypatch.setenv("SHOP_KEY", key := "sk-only-the-client-has-this")
    cases = [nofluke.Case(input="a", checks=[{"equals": "a"}])]
    with open(os.devnull, "w") as log:  # noqa: PTH123
        assert "cannot be sent" in project.refusal(
            nofluke.Suite(agent=lambda _: log, cases=cases), dask=address
        )
    assert "the value of SHOP_KEY" in project.refusal(
        nofluke.Suite(agent=lambda _: key, cases=cases), dask=address
    )
    project.write("repo/.env", "text")
    in_repo = nofluke.Case(input="a", files=["repo"], checks=[{"equals": "a"}])
    refusal = project.refusal(nofluke.Suite(agent=lambda text: text, cases=[in_repo]), dask=address)
    assert "the suite needs repo/.env, which is not sent" in refusal
    os.truncate(project.write("weights.bin", ""), 101 * 2**20)
    refusal = project.refusal(nofluke.Suite(agent=lambda text: text, cases=cases), dask=address)
    assert "over the limit of 100 MB or 20,000 files for --dask; the largest so far is weights.bin" in refusal


def test_a_local_cluster_needs_no_set_up_and_keeps_json_clean(project):
    project.write(".env", "here")
    project.write("agent.py", "def answer(question):\n    print('thinking')\n    return open('.env').read()")
    project.write("s.yaml", 'agent: "agent.py:answer"\ncases: [{input: a, checks: [{equals: here}]}]')

    done = project.cli("run", "s.yaml", "--dask", "local", "--json")

    assert (done.code, done.json["pass_rate"]["value"], done.json["warnings"]) == (0, 1, [])
    assert done.err.replace("thinking", "").strip() == ""
