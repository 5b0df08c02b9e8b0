"""The process in which an agent runs as it was at a commit. process.py is the run's side of it."""

import asyncio
import os
import pickle
import traceback
from contextlib import AsyncExitStack, ExitStack, closing, suppress
from itertools import count

from nofluke.core import limits
from nofluke.core.case import Case
from nofluke.core.errors import AgentError, NoflukeError, Ungraded, describe
from nofluke.core.protocols import TrialContext
from nofluke.core.secrets import new_secrets
from nofluke.core.timing import answer_in_time
from nofluke.core.trace import Trace
from nofluke.core.trial import current_trial
from nofluke.files.descriptors import make_room_for
from nofluke.files.git.redirect import is_watching
from nofluke.processes.activity import Activity
from nofluke.processes.board import AGENT, FIXTURE
from nofluke.processes.link import Link
from nofluke.runner.fixtures import fixture_around, save_state
from nofluke.runner.loop import run_to_end
from nofluke.runner.sync_executor import SyncExecutor
from nofluke.workflows.commits.loading import LoadedAgent
from nofluke.workflows.commits.messages import RateLimitRequest, Reply, Request, Setup, Step

_Order = tuple[int, Step, bytes]  # Its number, and the pickle of its Request.
_PLAIN_DATA = "pass plain data, or define its class in a module that the commit has too"


def serve(link: Link) -> None:
    make_room_for(limits.CONCURRENCY)
    setup: Setup = link.receive()
    try:
        agent = LoadedAgent(setup)
    except NoflukeError as error:
        link.send((new_secrets(), _plain(error)))
    else:
        link.send((new_secrets(), agent.about))
        run_to_end(_Server(link, setup, agent).run())


class _Server:
    """Runs each trial in a task of its own, which takes that trial's steps from a queue."""

    def __init__(self, link: Link, setup: Setup, agent: LoadedAgent) -> None:
        self._link, self._checkout, self._agent = link, setup.checkout, agent
        self._queues: dict[str, asyncio.Queue[_Order]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._turns: dict[int, asyncio.Event] = {}
        self._numbers = count()
        self._hung_up = asyncio.Event()
        self._before_changes: dict[str, str | None] = {}

    async def run(self) -> None:
        self._link.deliver_to(asyncio.get_running_loop(), self._take, self._hung_up)
        self._agent.workspace.pace = self._pace
        async with self._agent.workspace.cleanup:
            await self._hung_up.wait()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    def _take(self, number: int, trial_id: str | None, step: Step, request: bytes) -> None:
        if trial_id is None:
            self._turns.pop(number).set()
            return
        if trial_id not in self._queues:
            self._queues[trial_id] = asyncio.Queue()
            self._tasks.add(task := asyncio.create_task(self._run_trial(self._queues[trial_id])))
            task.add_done_callback(self._tasks.discard)
        self._queues[trial_id].put_nowait((number, step, request))
        if step == "close":
            del self._queues[trial_id]

    async def _run_trial(self, orders: asyncio.Queue[_Order]) -> None:
        async with AsyncExitStack() as stack:
            trial, step = _Trial(self._agent, stack, next(self._numbers)), None
            while step != "close":
                number, step, pickled = await orders.get()
                failure = None
                try:
                    request = _unpickled(pickled)
                    self._update_environment(dict(request.environment))
                    await trial.take(step, request)
                except (AgentError, Ungraded, NoflukeError) as error:
                    failure = _plain(error)
                except Exception:
                    failure = RuntimeError(f"in the earlier agent's process:\n{traceback.format_exc()}")
                self._send(number, trial.reply(failure))

    def _update_environment(self, changes: dict[str, str | None]) -> None:
        """Follow the variables that a fixture has set in the run's own process."""
        wanted = self._before_changes | changes
        self._before_changes = {
            name: self._before_changes.get(name, os.environ.get(name)) for name in changes
        }
        moved = self._checkout.environment({name: value for name, value in changes.items() if value})
        for name, value in wanted.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = moved.get(name, value) if name in changes else value

    async def _pace(self, server: str, per_minute: float) -> None:
        number = next(self._numbers)
        turn = self._turns[number] = asyncio.Event()
        self._send(number, RateLimitRequest(server, per_minute))
        await turn.wait()

    def _send(self, number: int, message: Reply | RateLimitRequest) -> None:
        self._link.send((new_secrets(), (number, message)))


class _Trial:
    """The state that the steps of one trial share."""

    def __init__(self, agent: LoadedAgent, stack: AsyncExitStack, number: int) -> None:
        self._agent, self._stack, self._number = agent, stack, number
        self._executor = stack.enter_context(closing(SyncExecutor()))
        self._context: TrialContext | None = None

    async def take(self, step: Step, request: Request) -> None:
        context = self._context or self._begin(step, request)
        context.trace = Trace()
        self._activity.begin(FIXTURE, limits.FIXTURE_SECONDS)
        if step == "open":
            await self._open(context)
        elif step == "answer":
            await self._answer(context, request)
        elif step == "state":
            await save_state(self._agent.hooks["state"], context)
        else:
            await self._stack.aclose()

    def reply(self, failure: Exception | None) -> Reply:
        if self._context is None:
            return Reply(Trace(), 0, failure, None, None, [])
        fixture = None
        with suppress(Exception):
            fixture = pickle.dumps(self._context.trial.fixture) if self._agent.hooks else None
        context, warnings = self._context, self._agent.workspace.warnings
        return Reply(context.trace, context.waited, failure, fixture, self._activity.thread_error, warnings)

    def _begin(self, step: Step, request: Request) -> TrialContext:
        if step != "open" and "fixture" in self._agent.hooks:
            raise Ungraded("the process of the earlier agent ended, and the fixture with it")
        case, workspace = request.case or Case(), self._agent.workspace
        self._context = TrialContext(case, request.trial, workspace, self._executor, request.timeout)
        current_trial.set(request.trial)
        self._activity = Activity((0, 0, self._number), self._context)
        self._stack.callback(self._activity.end)
        return self._context

    async def _open(self, context: TrialContext) -> None:
        is_watching.set(False)  # Today's fixture may read today's files.
        around = fixture_around(self._agent.hooks["fixture"], context.case, context, self._executor)
        await self._stack.enter_async_context(around)

    async def _answer(self, context: TrialContext, request: Request) -> None:
        assert request.case is not None
        context.case, context.earlier, context.timeout = request.case, request.earlier, request.timeout
        context.waited = context.held_up = 0
        self._executor.alone, self._executor.on_loop_thread = request.threading
        if request.earlier is not None and context.memory is None:
            context.memory, context.after_turns = {}, self._stack.enter_context(ExitStack())
        watching = is_watching.set(True)
        try:
            agent = self._agent.constant
            agent = agent or self._agent.template.bind(context.workspace, context.case, context.trial)
            self._activity.begin(AGENT, context.timeout)
            await answer_in_time(agent.answer, context)
        finally:
            is_watching.reset(watching)


def _unpickled(request: bytes) -> Request:
    try:
        return pickle.loads(request)  # type: ignore[no-any-return]
    except Exception as error:
        raise NoflukeError(f"it cannot rebuild the case or fixture: {describe(error)}", _PLAIN_DATA) from None


def _plain(error: Exception) -> Exception:
    """Return a copy of an error without its subclass, which the run's process may not have."""
    if isinstance(error, NoflukeError):
        return NoflukeError(error.problem, error.fix)
    return (Ungraded if isinstance(error, Ungraded) else AgentError)(str(error))
