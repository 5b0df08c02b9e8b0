"""`gate.replay`, and how recordings meet `accept`, `baseline`, `regrade`, `--resume` and `prune`."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing
from itertools import count

import pytest
from servers import completion

import nofluke

pytest_plugins = ["servers"]


@pytest.fixture
def server(serve):
    numbers = count()
    return serve(lambda _: completion(f"sent {next(numbers)}"))


def write_suite(project, server, **keys):
    suite = {
        "agent": server.agent(price={"input": 1000, "output": 0}),
        "trials": 10,
        "cases": [{"id": "order", "input": "Where is 7?"}],
        "checks": [{"contains": "sent"}],
        "gate": {"baseline": "base.json", "replay": True},
    }
    return project.write("suite.yaml", json.dumps(suite | keys))


def calls(run):
    replay = run.to_dict()["replay"]
    return replay and (replay["replayed"], replay["live"])


def forget_store(project):
    shutil.rmtree(project.folder / ".nofluke")


def test_a_fresh_clone_replays_the_baselines_traces(project, server):
    suite = write_suite(project, server)
    nofluke.accept(suite, traces=True)
    forget_store(project)

    run = project.run(suite)

    assert (run.verdict, calls(run), len(server.requests)) == ("passed", (10, 0), 10)


def test_no_replay_and_accept_are_always_live(project, server):
    suite = write_suite(project, server)
    nofluke.accept(suite, traces=True)

    assert calls(project.run(suite, no_replay=True)) is None
    nofluke.accept(suite, all=True)
    assert len(server.requests) == 30


def test_without_traces_or_the_store_the_calls_are_live(project, server):
    suite = write_suite(project, server)
    nofluke.accept(suite)
    assert calls(project.run(suite)) == (10, 0)
    forget_store(project)

    run = project.run(suite)

    assert (run.verdict, calls(run)) == ("passed", (0, 10))
    assert "`nofluke accept --traces`" in run.to_dict()["warnings"][0]


def test_recordings_outlast_an_accept_that_only_regrades(project, server):
    nofluke.accept(write_suite(project, server), traces=True)
    forget_store(project)
    suite = write_suite(project, server, checks=[{"contains": "sen"}])
    nofluke.accept(suite)
    forget_store(project)

    assert (calls(project.run(suite)), len(server.requests)) == ((10, 0), 10)


def test_a_renamed_case_keeps_its_recordings(project, server):
    nofluke.accept(write_suite(project, server), traces=True)

    renamed = write_suite(project, server, cases=[{"id": "parcel", "input": "Where is 7?"}])

    assert calls(project.run(renamed)) == (10, 0)


def test_a_held_out_case_has_no_recording_beside_the_baseline(project, server):
    cases = [{"id": "order", "input": "Where is 7?"}, {"id": "hidden", "input": "Unseen", "holdout": True}]
    nofluke.accept(write_suite(project, server, cases=cases), traces=True)

    (file,) = (project.folder / "base.traces").iterdir()
    assert b"Where is 7?" in gzip.decompress(file.read_bytes())
    assert b"Unseen" not in gzip.decompress(file.read_bytes())


@pytest.mark.parametrize("damage", [None, [], {"calls": [{}], "parts": []}, {"calls": 3, "parts": 3}])
def test_a_damaged_recording_means_live_calls(project, server, damage):
    suite = write_suite(project, server)
    nofluke.accept(suite, traces=True)
    forget_store(project)
    (file,) = (project.folder / "base.traces").iterdir()
    head, first, *rows = gzip.decompress(file.read_bytes()).splitlines()
    first = json.dumps(json.loads(first) | {"calls": damage}).encode()
    file.write_bytes(gzip.compress(b"\n".join([head, first, *rows])))

    assert calls(project.run(suite)) == (9, 1)


def test_trials_auto_follows_the_baselines_variations(project, server):
    cases = [{"id": "order", "input": "Hi", "variations": ["Hello", "Hey", "Good day"]}]
    suite = write_suite(project, server, cases=cases, trials="auto", seed=1)
    nofluke.accept(suite, traces=True)

    run = project.run(suite)

    assert (run.verdict, calls(run)[1], len(server.requests)) == ("passed", 0, 20)


def test_variants_are_live_since_they_would_share_replies(project, server):
    suite = write_suite(project, server, variants={"a": {}, "b": {"system": "B"}})
    nofluke.accept(suite, traces=True)

    run = project.run(suite, variant=["a", "b"])

    assert len(server.requests) == 30
    assert "`gate.replay` was not applied" in json.dumps(run.to_dict())


@pytest.mark.parametrize("gate", [{}, {"baseline": "base.json", "replay": True}])
def test_a_resumed_run_goes_on_replaying_and_is_charged_only_for_live_calls(project, server, gate):
    suite = write_suite(project, server, gate=gate, concurrency=1)
    if gate:
        nofluke.accept(suite, traces=True)
    else:
        project.run(suite)
    stopped = project.run(suite, trials=14, max_cost=1, replay=None if gate else "latest")
    with closing(sqlite3.connect(project.folder / ".nofluke/runs.db")) as db, db:
        db.execute("DELETE FROM trial WHERE run = 2 AND trial < 3")

    assert "started with replay" in project.refusal(suite, resume=stopped.id, no_replay=True)
    finished = project.run(suite, resume=stopped.id, max_cost=4)

    assert (finished.verdict, calls(finished), len(server.requests)) == ("passed", (10, 4), 14)


def test_a_regrade_still_rests_on_replay_and_can_be_replayed(project, server):
    suite = write_suite(project, server, gate={})
    project.run(suite)
    project.run(suite, replay="latest")

    regraded = nofluke.regrade("latest")

    assert "rests on replay" in regraded.reason
    assert calls(project.run(suite, replay=regraded)) == (10, 0)


@pytest.mark.slow
def test_a_run_with_replayed_calls_cannot_become_a_baseline(project, server):
    suite = write_suite(project, server, gate={})
    project.run(suite)
    project.run(suite, replay="latest")

    refused = project.cli("baseline", "latest", "--out", "base.json")

    assert (refused.code, "--no-replay" in refused.err) == (2, True)


@pytest.mark.slow
def test_prune_removes_a_runs_recordings(project, server):
    suite = write_suite(project, server, gate={})
    project.run(suite)
    project.run(suite)

    assert project.cli("prune", "--keep", "1").code == 0

    with closing(sqlite3.connect(project.folder / ".nofluke/runs.db")) as db:
        assert db.execute("SELECT count(*) FROM call_log").fetchone() == (10,)


@pytest.mark.slow
def test_the_monitor_never_replays(project, server):
    suite = write_suite(project, server)
    nofluke.accept(suite, traces=True)

    assert project.cli("monitor", suite, "--once").code == 0
    assert len(server.requests) == 20
