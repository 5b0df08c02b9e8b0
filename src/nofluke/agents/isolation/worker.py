"""The worker process of an isolated agent. It answers one trial at a time, on its main thread."""

import asyncio
import atexit
import inspect
import os
import pickle
import threading
from collections.abc import Callable
from contextvars import Context
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from nofluke.agents.isolation.leftovers import has_work_running
from nofluke.agents.isolation.pool import IMPORTING, Outcome, fixture_fix
from nofluke.agents.python import PythonAgent
from nofluke.agents.sdks import otel, waits
from nofluke.core import tool_log as live
from nofluke.core.case import Case
from nofluke.core.data import to_data
from nofluke.core.errors import AgentError, NoflukeError, Ungraded, describe
from nofluke.core.parts import Workspace
from nofluke.core.protocols import TrialContext
from nofluke.core.secrets import new_secrets
from nofluke.core.trace import Trace
from nofluke.core.trial import current_trial
from nofluke.files.python.imports import search_first
from nofluke.files.python.loader import load_function
from nofluke.processes.guard import OWNER
from nofluke.processes.link import Link

_CLOSING_SECONDS = 0.5


def serve(link: Link) -> None:
    _Worker(link).run()


class _Agent(PythonAgent):
    """Notes which figures the function states itself, as opposed to those that are inferred."""

    stated: tuple[str, ...] = ()

    def read_result(self, result: Any, context: TrialContext) -> None:
        if isinstance(result, Trace):
            self.stated = tuple(name for name, value in vars(result).items() if value is not None)
        if self.tool_calls_at is not None:
            self.stated += ("tool_calls",)
        super().read_result(result, context)


class _Worker:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._environment = {name: value for name, value in os.environ.items() if name != OWNER}
        self._loop = asyncio.new_event_loop()  # One for all trials, as the agent's clients are bound to it.
        atexit.register(self._close_loop)  # This runs after the agent's exit handlers, which may use it.
        asyncio.set_event_loop(self._loop)

    def run(self) -> None:
        self._address, folder, searched, self._setting, variables = self._link.receive()
        self._pass_through = urlsplit(variables.get("OPENAI_BASE_URL", "")).netloc
        self._update_environment(self._environment | variables)  # The import may make a client.
        search_first(*map(Path, searched))
        self._workspace, home = Workspace(folder), Path.cwd()
        os.environ[IMPORTING] = "1"
        try:
            load_function(self._address, self._workspace)
        except NoflukeError as error:
            return self._send((error.problem, error.fix))
        del os.environ[IMPORTING]
        otel.listen()
        from_import = set(threading.enumerate())
        self._send(None)
        while True:
            request, environment, working_folder = self._link.receive()
            self._update_environment(environment)
            os.chdir(working_folder)
            outcome = Context().run(self._answer, request)
            os.chdir(home)
            outcome.warnings = self._workspace.warnings
            outcome.left_running = bool(variables) and has_work_running(self._loop, from_import)
            self._send(("done", outcome))

    def _close_loop(self) -> None:
        """Cancel the tasks that are left, such as those that close a stream, or Python would list them."""
        if self._loop.is_running() or self._loop.is_closed():
            return
        self._loop.run_until_complete(asyncio.sleep(0))
        if tasks := asyncio.all_tasks(self._loop):
            for task in tasks:
                task.cancel()
            self._loop.run_until_complete(asyncio.wait(tasks, timeout=_CLOSING_SECONDS))
        self._loop.close()

    def _update_environment(self, environment: dict[str, str]) -> None:
        """Apply the changes that a fixture made to the run's environment, and keep the agent's own."""
        for name in self._environment.keys() - environment.keys():
            os.environ.pop(name, None)
        os.environ.update(environment.items() - self._environment.items())
        self._environment = environment

    def _answer(self, request: bytes) -> Outcome:
        try:
            settings, case, trial, timeout = pickle.loads(request)
        except Exception as error:
            problem = f"a worker cannot rebuild the input, `params` or fixture: {describe(error)}"
            fix = "pass plain data, or define its class in a module of its own"
            return Outcome(Trace(), failure=NoflukeError(problem, fix))
        context = TrialContext(Case(**case), trial, self._workspace, self._call, timeout)
        agent = _Agent(python=self._address, **settings)
        fixture = to_data(trial.fixture)
        current_trial.set(trial)
        live.call_watcher.set(lambda call: self._send(("call", id(call), call)))
        waits.wait_watcher.set(lambda wait: self._report_wait(trial.id, wait))
        failure: Exception | None = None
        try:
            agent.prepare(self._workspace)
            agent.answer(context).send(None)  # It runs to its end, because `_call` never suspends.
        except StopIteration:
            pass
        except (AgentError, Ungraded) as error:  # Drop any subclass, which the run may not have.
            failure = (Ungraded if isinstance(error, Ungraded) else AgentError)(str(error))
        except (asyncio.CancelledError, KeyboardInterrupt, GeneratorExit) as error:
            failure = AgentError(describe(error))
        if to_data(trial.fixture, lenient=True) != fixture:  # `state` and the checks would not see it.
            problem = "the agent changed what the fixture yielded, but an isolated agent has only a copy"
            failure = NoflukeError(problem, fixture_fix(self._setting))
        return Outcome(context.trace, context.waited, failure, agent.stated)

    def _report_wait(self, trial_id: str, wait: waits.Wait | None) -> None:
        if wait is None or wait.host != self._pass_through:  # That one watches the provider itself.
            self._send(("wait", trial_id, wait))

    async def _call(self, function: Callable[..., Any], /, *args: Any) -> Any:
        result = function(*args)
        return self._loop.run_until_complete(result) if inspect.isawaitable(result) else result

    def _send(self, message: Any) -> None:
        self._link.send((new_secrets(), message))
