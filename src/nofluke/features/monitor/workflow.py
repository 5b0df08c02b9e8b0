"""The monitor's loop: run the suite, weigh the evidence, update the incident, and send the alerts."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from nofluke.analysis.summary import Summary
from nofluke.core.data import digest
from nofluke.core.errors import NoflukeError, describe
from nofluke.core.monitoring import seconds_in
from nofluke.core.secrets import redact
from nofluke.features.monitor.delivery import deliver, queued, send
from nofluke.features.monitor.evidence import Problem, RoundEvidence
from nofluke.features.monitor.incidents import advance
from nofluke.features.monitor.memory import load_memory, save_memory
from nofluke.features.monitor.processes import run_suite
from nofluke.features.monitor.prometheus import prometheus_text
from nofluke.features.monitor.prune import drop_runs
from nofluke.features.monitor.report import Round, alert_document, round_document, timestamp
from nofluke.features.monitor.schedule import Cron, Every
from nofluke.features.monitor.settings import Settings, load_settings
from nofluke.files.atomic import atomic_write
from nofluke.processes.platform import require_posix
from nofluke.store.store import Store
from nofluke.workflows.records import relative_path
from nofluke.workflows.results import result_of

_FIRST_RETRY, _LAST_RETRY = 2, 300  # Seconds between attempts to deliver an alert.

RunSuite = Callable[[float], str]  # Makes a stored run within so many seconds, and returns its id.
Say = Callable[[str], None]


@contextmanager
def monitoring(
    suite: str, store: Path, baseline: str | None, say: Say, *, waits: bool
) -> Iterator["Monitor"]:
    """Lock the suite in this store, and yield its monitor. With `waits`, wait for another monitor to end."""
    if baseline == "latest":
        problem = "with `latest` as the baseline, each round would be compared with the one before"
        raise NoflukeError(problem, "give a run's id or name, or a baseline file")
    settings = load_settings(suite)
    require_posix("`nofluke monitor`")  # Its runs inherit the lock, and are ended as process groups.
    flags = ["--store", str(store), *(["--baseline", baseline] if baseline else [])]
    descriptors: list[int] = []
    lock = FileLock(
        f"{store.resolve()}-{digest(_suite_key(settings, store))}.lock", on_acquired=descriptors.append
    )
    with Store(store, create=True) as opened, opened.explained():
        try:
            lock.acquire(timeout=0)
        except Timeout:
            if not waits:
                problem = f"another monitor is running {suite}"
                raise NoflukeError(problem, "let it finish, or stop it") from None
            say(f"Another monitor is running {suite}. Waiting for it to end.")
            lock.acquire()
    try:
        yield Monitor(suite, settings, store, partial(run_suite, suite, flags, descriptors[0]), say)
    finally:
        lock.release()


def _suite_key(settings: Settings, store: Path) -> str:
    return str(relative_path(settings.path, store))


class Monitor:
    """Runs the rounds of one suite. It saves its memory after each step, so a restart loses nothing."""

    def __init__(self, suite: str, settings: Settings, store: Path, run: RunSuite, say: Say) -> None:
        self._suite, self._settings, self._store, self._run, self._say = suite, settings, store, run, say
        self._suite_key = _suite_key(settings, store)
        with Store(store, create=True) as opened:
            self._memory = load_memory(opened, self._suite_key)
        self._warned: set[str] = set()
        self._last_round: Round | None = None

    def once(self) -> Round:
        """Run one round. An alert that fails is retried once, since the next start may be far off."""
        self._deliver()
        finished = self._round()
        if self._memory.outbox:
            time.sleep(_FIRST_RETRY)
            self._deliver()
        return finished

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
        while (left := due - time.time()) > 0:  # In short steps, since the system clock may change.
            time.sleep(min(left, pause))
            if left > pause:
                self._deliver()
            pause = min(2 * pause, _LAST_RETRY)

    def _round(self) -> Round:
        memory, runs = self._memory, list[Summary]()
        try:
            # If this fails, the last good settings send the alert.
            self._settings = load_settings(self._suite)
            problems = self._find_problems(runs)
        except Exception as error:
            cause = describe(error)
            if isinstance(error, NoflukeError):
                cause = "; ".join(line.strip() for line in str(error).splitlines())
            problems = [Problem("run", "critical", f"the round could not be run: {cause}")]
        now, before, remind = time.time(), memory.incident, self._settings.monitor.remind
        event, memory.incident = advance(before, problems, now, seconds_in(remind) if remind else None)
        finished = Round(self._settings.name, now, runs, problems, event, memory.incident or before)
        self._last_round = finished
        if event:
            memory.outbox = queued(memory.outbox, alert_document(finished, secrets.token_hex(8)))
        if not self._settings.alerts:
            self._warn_once("the suite has no `alerts`, so an incident shows only here")
        self._save()
        self._deliver()
        self._write_metrics()
        receiver = self._settings.post
        if receiver and (failure := send(round_document(finished), receiver, self._settings.path.parent)):
            self._warn(f"this round's results were not posted: {failure}")
        if keep := self._settings.monitor.keep:
            with self._warning_on_error(), Store(self._store) as store:
                drop_runs(store, keep, lambda run: run.path == self._suite_key)
        return finished

    def _find_problems(self, runs: list[Summary]) -> list[Problem]:
        """Run the suite once or twice, and return its problems. Each run is appended to `runs`."""

        def run_once() -> Summary:
            run_id = self._run(seconds_in(self._settings.monitor.timeout))
            with Store(self._store) as store:
                runs.append(result_of(store, store.find_run(run_id)).summary)
            return runs[-1]

        evidence = RoundEvidence(run_once(), self._memory.evidence, is_recorded=self._settings.is_recorded)
        known = self._memory.incident.kinds if self._memory.incident else []
        if evidence.wants_confirming(gate_has_incident="gate" in known or "undecided" in known):
            evidence.confirm(run_once())
        if runs[0].against_baseline and not evidence.is_pooled:
            self._warn_once(
                "the baseline and a round share too few trials to pool evidence, so each round is judged "
                "by its gate; use 20 trials a case or more in the baseline, and 10 in a round"
            )
        for warning in runs[0].run.warnings:
            self._warn_once(warning)
        problems = evidence.settle()
        self._memory.evidence = evidence.to_stored()
        return problems

    def _deliver(self) -> None:
        outbox, pending = self._memory.outbox, len(self._memory.outbox)
        for failure in deliver(outbox, self._settings.alerts, self._settings.path.parent):
            if failure:
                self._warn(f"an alert will be sent again later: {failure}")
            else:
                self._save()
        if len(outbox) < pending:
            self._save()
            self._write_metrics()

    def _save(self) -> None:
        with self._warning_on_error(), Store(self._store, create=True) as store:
            save_memory(store, self._suite_key, self._memory)

    def _write_metrics(self) -> None:
        if self._last_round and (name := self._settings.monitor.prometheus):
            with self._warning_on_error(), atomic_write(self._settings.path.parent / name) as file:
                file.write(prometheus_text(self._last_round, len(self._memory.outbox)))

    @contextmanager
    def _warning_on_error(self) -> Iterator[None]:
        """Turn an error into a warning. Alerts must still go out when the disk is full."""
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
