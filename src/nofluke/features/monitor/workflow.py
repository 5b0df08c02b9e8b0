"""The rounds of one suite."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from nofluke.analysis.summary import Summary
from nofluke.core.data import digest
from nofluke.core.errors import NoflukeError, describe
from nofluke.core.monitoring import seconds_in
from nofluke.core.secrets import redact
from nofluke.features.monitor.delivery import Waiting, deliver, queued, send
from nofluke.features.monitor.evidence import Evidence, Problem
from nofluke.features.monitor.incidents import Incident, advance
from nofluke.features.monitor.processes import locked, run_apart
from nofluke.features.monitor.prometheus import prometheus_text
from nofluke.features.monitor.prune import drop_runs
from nofluke.features.monitor.report import Round, alert_document, round_document, timestamp
from nofluke.features.monitor.schedule import Cron, Every
from nofluke.features.monitor.settings import Settings, load_settings
from nofluke.features.monitor.state import memory_of, put_memory
from nofluke.files.atomic import atomic_write
from nofluke.store.store import Store
from nofluke.workflows.records import relative_path
from nofluke.workflows.results import result_of

_FIRST_RETRY, _LAST_RETRY = 2, 300  # Seconds between attempts to deliver an alert.

Run = Callable[[float], str]  # Makes a stored run within so many seconds, and returns its id.
Say = Callable[[str], None]


@contextmanager
def monitoring(
    suite: str, store: Path, baseline: str | None, say: Say, *, waits: bool
) -> Iterator["Monitor"]:
    """Only one at a time has a suite and a store. Another one waits for its turn, or is refused."""
    if baseline == "latest":
        problem = "with `latest` as the baseline, each round would be held to the one before"
        raise NoflukeError(problem, "give a run's id or name, or a baseline file")
    settings = load_settings(suite)
    flags = ["--store", str(store), *(["--baseline", baseline] if baseline else [])]

    def taken() -> None:
        if not waits:
            raise NoflukeError(f"another monitor is running {suite}", "let it finish, or stop it")
        say(f"Another monitor is running {suite}. Waiting for it to end.")

    with Store(store, create=True):
        lock = store.resolve().with_name(f"{store.resolve().name}-{digest(_key(settings, store))}.lock")
    with locked(lock, taken) as held:
        yield Monitor(suite, settings, store, lambda seconds: run_apart(suite, flags, held, seconds), say)


def _key(settings: Settings, store: Path) -> str:
    return str(relative_path(settings.path, store))


class Monitor:
    """All that it knows is saved after each step, so a new one goes on where the last one stopped."""

    def __init__(self, suite: str, settings: Settings, store: Path, run: Run, say: Say) -> None:
        self._suite, self._settings, self._store, self._run, self._say = suite, settings, store, run, say
        self._key = _key(settings, store)
        with Store(store, create=True) as opened:
            memory = memory_of(opened, self._key)
        self._evidence = memory.get("evidence", {})
        self._incident = Incident(**memory["incident"]) if memory.get("incident") else None
        self._outbox = [Waiting(**waiting) for waiting in memory.get("outbox", [])]
        self._warned: set[str] = set()
        self._last: Round | None = None

    def once(self) -> Round:
        """Nobody will be here to retry an alert soon, so that is tried before leaving."""
        self._deliver()
        done = self._round()
        if self._outbox:
            time.sleep(_FIRST_RETRY)
            self._deliver()
        return done

    def rounds(self, schedule: Every | Cron) -> Iterator[Round]:
        due = None
        self._deliver()
        while True:
            last, due = due, schedule.due(due, time.time())
            if last is None and due > time.time():
                self._say(f"The first round is at {timestamp(due)}.")
            self._wait_until(due)
            yield self._round()

    def _wait_until(self, due: float) -> None:
        pause = _FIRST_RETRY
        while (left := due - time.time()) > 0:  # In short steps, since the clock may be set.
            time.sleep(min(left, pause))
            if left > pause:
                self._deliver()
            pause = min(2 * pause, _LAST_RETRY)

    def _round(self) -> Round:
        runs: list[Summary] = []
        try:
            self._settings = load_settings(self._suite)  # If this fails, the last good ones tell of it.
            problems = self._examine(runs)
        except Exception as error:
            why = (
                str(error).replace("\n  fix:", "; fix:")
                if isinstance(error, NoflukeError)
                else describe(error)
            )
            problems = [Problem("run", "critical", f"the round could not be run: {why}")]
        now, before, remind = time.time(), self._incident, self._settings.monitor.remind
        event, self._incident = advance(
            before, problems, now, seconds_in(remind) if remind else None, secrets.token_hex(5)
        )
        done = self._last = Round(self._settings.name, now, runs, problems, event, self._incident or before)
        if event:
            self._outbox = queued(self._outbox, alert_document(done, secrets.token_hex(8)))
        if not self._settings.alerts:
            self._warn_once("the suite has no `alerts`, so an incident shows only here")
        self._save()
        self._deliver()
        self._write_metrics()
        self._post(done)
        self._prune()
        return done

    def _examine(self, runs: list[Summary]) -> list[Problem]:
        """Adds each run that it makes to `runs`."""

        def another() -> Summary:
            run_id = self._run(seconds_in(self._settings.monitor.timeout))
            with Store(self._store) as store:
                runs.append(result_of(store, store.find_run(run_id)).summary)
            return runs[-1]

        evidence = Evidence(another(), self._evidence, replayed=self._settings.replayed)
        known = self._incident.kinds if self._incident else []
        if evidence.wants_confirming(gate_is_alarmed="gate" in known or "undecided" in known):
            evidence.confirm(another())
        if runs[0].against_baseline and not evidence.is_pooled:
            self._warn_once(
                "the baseline and a round share too few trials to pool evidence, so each round is judged "
                "by its gate; use 20 trials a case or more in the baseline, and 10 in a round"
            )
        for warning in runs[0].run.warnings:
            self._warn_once(warning)
        problems = evidence.settle()
        self._evidence = evidence.to_remember()
        return problems

    def _deliver(self) -> None:
        if not (waiting := len(self._outbox)):
            return
        for failure in deliver(self._outbox, self._settings.alerts, self._settings.path.parent):
            if failure:
                self._warn(f"an alert will be sent again later: {failure}")
            else:
                self._save()
        if len(self._outbox) < waiting:
            self._save()
            self._write_metrics()

    def _save(self) -> None:
        incident = self._incident and asdict(self._incident)
        memory = {"evidence": self._evidence, "incident": incident, "outbox": [*map(asdict, self._outbox)]}
        with self._carrying_on(), Store(self._store, create=True) as store:
            put_memory(store, self._key, memory)

    def _write_metrics(self) -> None:
        if self._last and (name := self._settings.monitor.prometheus):
            with self._carrying_on(), atomic_write(self._settings.path.parent / name) as file:
                file.write(prometheus_text(self._last, len(self._outbox)))

    def _post(self, done: Round) -> None:
        receiver = self._settings.post
        if receiver and (failure := send(round_document(done), receiver, self._settings.path.parent)):
            self._warn(f"this round's figures were not posted: {failure}")

    def _prune(self) -> None:
        if keep := self._settings.monitor.keep:
            with self._carrying_on(), Store(self._store) as store:
                drop_runs(store, keep, lambda run: run.path == self._key)

    @contextmanager
    def _carrying_on(self) -> Iterator[None]:
        """A full disk is when alerts are needed."""
        try:
            yield
        except NoflukeError as error:
            self._warn(str(error))

    def _warn(self, warning: str) -> None:
        self._say(f"warning: {redact(warning)}")

    def _warn_once(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            self._warn(warning)
