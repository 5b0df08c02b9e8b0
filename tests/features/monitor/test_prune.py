from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from simulated import simulated

import nofluke
from nofluke.core.results import Label
from nofluke.features.monitor.prune import prune
from nofluke.store.labels import put_labels
from nofluke.store.locks import claimed
from nofluke.store.store import Store, store_path
from nofluke.workflows.options import Options
from nofluke.workflows.regrade import prepare_regrade
from nofluke.workflows.results import open_results

pytest_plugins = ["servers"]

SUITE = simulated([1], trials=2, variants={"a": {}, "b": {"params": {"drop": 0}}})


def run(**keywords):
    nofluke.run(SUITE, **keywords)
    return ids()[-1]


def ids():
    with Store(store_path(None)) as store:
        return [run.id for run in reversed(store.runs())]


def regrade(run_id, **keywords):
    with Store(store_path(None)) as store:
        job = prepare_regrade(store, run_id, SUITE, Options(**keywords))
        store.add_run(replace(job.run, finished=True), [])
    return job.run.id


def change(run_id, days=0, **fields):
    started = (datetime.now(UTC) - timedelta(days=days)).isoformat()
    with Store(store_path(None)) as store:
        store.update_run(replace(store.find_run(run_id), started=started, **fields))
    return run_id


def label(run_id):
    with Store(store_path(None)) as store:
        put_labels(store, store.find_run(run_id), [Label(run_id, "c0", 0, "equals", True)], [])


def dropped(keep, suite=None):
    return set(prune(store_path(None), keep, suite, dry_run=False).dropped)


def test_named_and_labelled_runs_stay_with_all_that_they_need(project):
    plain = run()
    run(name="release")
    label(run())
    label(regrade(run()))
    regrade(run(), name="stricter")
    run(name="candidate", baseline=run())
    second = run(variant=["a", "b"])
    label(second)
    before = ids()

    assert dropped(1) == {plain}
    assert ids() == before[1:]
    with open_results(second, store_path(None)) as (result,):
        assert result.summary.against_first.pairs


def test_a_chain_of_baselines_does_not_keep_everything(project):
    chain = [run(), *(run(baseline="latest") for _ in range(4))]

    assert dropped(1) == set(chain[:3])
    assert dropped(1) == set()


def test_a_time_spares_the_newest_run_of_each_suite_and_the_count_of_looks(project):
    looked = change(run(), 50, holdout_look=3)
    old, recent, newest = (change(run(), days) for days in (40, 20, 10))
    other = change(run(), 90, suite="other")

    assert dropped("30d") == {old}
    assert dropped("1d") == {recent}
    assert ids() == [looked, newest, other]


def test_an_unfinished_run_stays_while_it_runs_and_for_a_day(project):
    abandoned, running, interrupted = (change(run(), days, finished=False) for days in (2, 2, 0))
    run()

    with Store(store_path(None)) as store, claimed(store, store.find_run(running)):
        assert dropped(1) == {abandoned}
    assert dropped(1) == {running}
    assert interrupted in ids()
    assert not list(store_path(None).parent.glob("*.lock"))


def test_only_the_suite_that_is_named_is_pruned(project):
    first, *_ = (change(run(), suite=suite) for suite in ("one", "one", "two", "two"))

    assert dropped(1, "one") == {first}
    with pytest.raises(nofluke.NoflukeError, match="did you mean two"):
        dropped(1, "twoo")


@pytest.mark.slow
def test_the_command_gives_the_space_back_and_a_dry_run_drops_nothing(project):
    for _ in range(4):
        run(trials=1000)
    size = store_path(None).stat().st_size

    assert len(prune(store_path(None), 1, None, dry_run=True).dropped) == 3
    assert len(ids()) == 4
    assert project.cli("prune", "--keep", "1").out.startswith("Dropped 3 runs and kept 1.")
    assert store_path(None).stat().st_size < size / 2


@pytest.mark.slow
def test_a_monitors_store_stops_growing_and_its_evidence_outlives_the_runs(watched):
    elsewhere = [run(), run()]
    watched.suite(size=2, monitor={"keep": 2})
    watched.save_baseline()
    sizes = []

    for _ in range(44):
        watched.round()
        sizes.append(store_path(None).stat().st_size)

    assert sizes[-1] <= max(sizes[:35])
    assert ids()[:2] == elsewhere
    assert len(ids()) == 2 + 1 + 2  # The run that the baseline was saved from stays.
    assert [watched.round(rate=rate).event for rate in (0, 0, 0, 1)] == ["started", None, None, "ended"]
