"""The worker process of an isolated agent. It answers one trial at a time, on its main thread."""

import asyncio
import atexit
import inspect
import os
import pickle
from collections.abc import Callable
from contextvars import Context
from pathlib import Path
from typing import Any

from nofluke.agents.isolation.pool import FIXTURE_FIX, IMPORTING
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


def serve(link: Link) -> None:
    _Worker(link).run()


class _Worker:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._environment = {name: value for name, value in os.environ.items() if name != OWNER}
        self._loop = asyncio.new_event_loop()  # One for all trials, as the agent's clients are bound to it.
        atexit.register(self._loop.close)  # This runs after the agent's own exit handlers, which may use it.
        asyncio.set_event_loop(self._loop)

    def run(self) -> None:
        self._address, folder, searched = self._link.receive()
        search_first(*map(Path, searched))
        self._workspace, home = Workspace(folder), Path.cwd()
        os.environ[IMPORTING] = "1"
        try:
            load_function(self._address, self._workspace)
        except NoflukeError as error:
            return self._send((error.problem, error.fix))
        del os.environ[IMPORTING]
        otel.listen()
        self._send(None)
        while True:
            request, environment, working_folder = self._link.receive()
            self._update_environment(environment)
            os.chdir(working_folder)
            trace, waited, failure = Context().run(self._answer, request)
            os.chdir(home)
            self._send(("done", trace, waited, self._workspace.warnings, failure))

    def _update_environment(self, environment: dict[str, str]) -> None:
        """Apply the changes that a fixture made to the run's environment, and keep the agent's own."""
        for name in self._environment.keys() - environment.keys():
            os.environ.pop(name, None)
        os.environ.update(environment.items() - self._environment.items())
        self._environment = environment

    def _answer(self, request: bytes) -> tuple[Trace, float, Exception | None]:
        try:
            settings, case, trial, timeout = pickle.loads(request)
        except Exception as error:
            problem = f"a worker cannot rebuild the input, `params` or fixture: {describe(error)}"
            fix = "pass plain data, or define its class in a module of its own"
            return Trace(), 0, NoflukeError(problem, fix)
        context = TrialContext(Case(**case), trial, self._workspace, self._call, timeout)
        agent = PythonAgent(python=self._address, **settings)
        fixture = to_data(trial.fixture)
        current_trial.set(trial)
        live.call_watcher.set(lambda call: self._send(("call", id(call), call)))
        waits.wait_watcher.set(lambda wait: self._send(("wait", trial.id, wait)))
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
            failure = NoflukeError(problem, FIXTURE_FIX)
        return context.trace, context.waited, failure

    async def _call(self, function: Callable[..., Any], /, *args: Any) -> Any:
        result = function(*args)
        return self._loop.run_until_complete(result) if inspect.isawaitable(result) else result

    def _send(self, message: Any) -> None:
        self._link.send((new_secrets(), message))
