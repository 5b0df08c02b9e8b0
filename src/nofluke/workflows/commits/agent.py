"""The agent as it was at a commit, in a form that the runner can call like any other."""

import asyncio
import os
import pickle
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any, NoReturn

from aiolimiter import AsyncLimiter

from nofluke.agents.kinds import as_mapping
from nofluke.core import limits
from nofluke.core.case import Case
from nofluke.core.errors import NoflukeError, Ungraded
from nofluke.core.parts import fingerprint
from nofluke.core.plan import Plan
from nofluke.core.protocols import Agent, TrialContext
from nofluke.core.references import leaves, map_leaves
from nofluke.core.trial import Trial, current
from nofluke.core.waiting import off_the_clock
from nofluke.files.commands import run_command
from nofluke.files.env_file import env_file
from nofluke.files.git.checkout import Checkout
from nofluke.files.git.repository import Repository
from nofluke.files.python.imports import file_of
from nofluke.loading.suites import LoadedSuite
from nofluke.loading.variants import agent_of
from nofluke.processes.activity import current_activity
from nofluke.processes.guard import folder_prefix
from nofluke.runner.sync_executor import SyncExecutor
from nofluke.workflows.commits.messages import Hook, Reply, Request, Setup, Step
from nofluke.workflows.commits.process import AgentProcess
from nofluke.workflows.commits.verification import Verifier


class Version:
    """One commit's agent: its checkout and its process. It answers for any plan of the suite while open."""

    def __init__(self, loaded: LoadedSuite, variant: str | None, commit: str, label: str) -> None:
        self._loaded, self._variant, self._commit, self._label = loaded, variant, commit, label
        self._repository = Repository.around(loaded.folder)
        self._limiters: dict[tuple[str, float], AsyncLimiter] = {}
        self._warnings: list[str] = []

    @asynccontextmanager
    async def opened(self, plan: Plan) -> AsyncIterator[None]:
        """Check the commit out and load its agent, which then answers for `plan`. Or raise CannotRun."""
        async with AsyncExitStack() as stack:
            temporary = TemporaryDirectory(prefix=f"{folder_prefix()}-", ignore_cleanup_errors=True)
            folder = Path(stack.enter_context(temporary)).resolve()
            checkout = Checkout(self._repository.root, self._loaded.folder, folder, plan.suite.checkout)
            checkout.fill(self._commit)
            self._verifier = Verifier(checkout, self._label, self._warn)
            self._workspace = plan.workspace
            with self._explained():
                await _build(plan.suite.checkout.build, checkout)
                self._process = AgentProcess(self._setup(checkout, plan), self._wait_turn)
                stack.push_async_callback(self._process.close)
                self._about = await self._process.start()
            self._verifier.after_loading(self._about, plan)
            if not checkout.edited and plan.kind and not plan.kind.details.keys() & {"bisect", "search"}:
                self._warn(f"no tracked file has changed since {self._label}")
            self.answer_for(plan)
            yield

    def answer_for(self, plan: Plan) -> None:
        """Put this agent in the place of today's in a plan."""
        self._workspace, agent = plan.workspace, _StandIn(self)
        self._has_fixture = self._about.runs_hooks and plan.fixture is not None
        plan.workspace.pace = self._pace
        for warning in self._warnings:
            plan.workspace.warn(warning)
        for planned in plan.cases:
            planned.agent = agent
            if self._about.needs_folder:  # Another process cannot have it made on demand.
                planned.files = planned.files or {}
        if self._about.runs_hooks:
            plan.fixture, plan.state = plan.fixture and self._fixture, plan.state and self._state

    async def answer(self, context: TrialContext) -> None:
        assert isinstance(context.call, SyncExecutor)
        trial, threading = self._as_sent(context.trial), (context.call.alone, context.call.on_loop_thread)
        request = Request(
            trial, _without_checks(context.case), context.timeout, context.earlier, threading=threading
        )
        try:
            with off_the_clock(context), self._explained():  # The process enforces the timeout.
                await self._process.restart_if_ended()
                began = perf_counter()
                reply = await self._process.ask("answer", request)
        finally:
            self._close_after_turns(context)
        context.trace = reply.trace
        # Timed from here, as today's agent is, so that a busy run slows both alike.
        context.waited -= max(0.0, perf_counter() - began - reply.waited)
        if self._has_fixture:
            context.trial.fixture = _fixture_in(reply)
        if activity := current_activity.get():
            activity.thread_error = reply.thread_error
        self._verifier.after_answer(was_given=reply.failure is None)
        self._pass_on(reply)

    def _close_after_turns(self, context: TrialContext) -> None:
        """Have the process forget a trial once the agent is done with it. A fixture closes its own."""
        request = Request(self._as_sent(context.trial))
        if self._has_fixture:
            return
        if context.after_turns is None or context.memory is None:
            self._process.tell("close", request)
        elif not context.memory.get("closes"):
            context.memory["closes"] = context.after_turns.callback(self._process.tell, "close", request)

    async def _fixture(self, case: Case) -> AsyncIterator[Any]:
        trial = self._as_sent(current())
        try:
            reply = await self._ask("open", Request(trial, _without_checks(case)))
            self._pass_on(reply)
        except BaseException:
            self._process.tell("close", Request(trial))
            raise
        yield _fixture_in(reply)
        if not ((task := asyncio.current_task()) and task.cancelling()):  # Then closing the process does it.
            self._pass_on(await self._ask("close", Request(trial)))

    async def _state(self, _: object) -> Any:
        trial = self._as_sent(current())
        reply = await self._ask("state", Request(trial))
        if not self._has_fixture:
            self._process.tell("close", Request(trial))
        self._pass_on(reply)
        return reply.trace.state

    def _as_sent(self, trial: Trial) -> Trial:
        return replace(trial, fixture=None) if self._has_fixture else trial

    async def _ask(self, step: Step, request: Request) -> Reply:
        with self._explained():
            return await self._process.ask(step, request)

    def _pass_on(self, reply: Reply) -> None:
        """Repeat a reply's warnings, and raise its failure."""
        for warning in reply.warnings:
            self._warn(warning)
        if reply.failure is not None:
            with self._explained():
                raise reply.failure

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except NoflukeError as error:
            raise self._verifier.cannot_run(error) from None

    def _warn(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.append(warning)
        self._workspace.warn(warning)

    async def _wait_turn(self, server: str, per_minute: float) -> None:
        await (self._workspace.pace or self._pace)(server, per_minute)

    async def _pace(self, server: str, per_minute: float) -> None:
        """Wait for a turn at a server. The scheduler has the other side of the run wait here too."""
        await self._limiters.setdefault((server, per_minute), AsyncLimiter(1, 60 / per_minute)).acquire()

    def _setup(self, checkout: Checkout, plan: Plan) -> Setup:
        written, suite = agent_of(self._loaded, self._variant), self._suite_in(checkout)
        if suite is None:
            self._warn(f"the suite is not in git at {self._label}, so both sides had today's agent settings")
        functions = {"fixture": plan.fixture, "state": plan.state}
        return Setup(
            checkout=checkout,
            suite=suite,
            variant=self._variant,
            agent=None if suite else _with_addresses(written),
            agent_fingerprint=fingerprint(written),
            case=_without_checks(plan.cases[0].variations[0]),
            has_fixture=plan.fixture is not None,
            hooks={key: _hook_of(function) for key, function in functions.items() if function},
            working_folder=Path.cwd(),
            env_file_variables=env_file.variables if env_file.is_enabled else None,
        )

    def _suite_in(self, checkout: Checkout) -> Path | None:
        """Return the suite's file as the commit has it, under the name that it had then."""
        if self._loaded.path is None:
            return None
        file, colon, member = self._loaded.path.name.partition(".py:")
        own = self._loaded.folder.resolve() / (f"{file}.py" if colon else file)
        path = checkout.counterpart(own)
        if not path.is_file():
            if (former := self._former_path(own, checkout)) is None:
                return None
            path = checkout.counterpart(former)
            checkout.suite_folder = path.parent
        return path.with_name(f"{path.name}:{member}") if colon else path

    def _former_path(self, own: Path, checkout: Checkout) -> Path | None:
        """Return where a file was at the commit, by git's renames or else by its name."""
        if name := self._repository.former_name(own.relative_to(checkout.root).as_posix(), self._commit):
            return checkout.root / name
        gone = [path for path in checkout.edited if path.name == own.name and not path.exists()]
        return gone[0] if len(gone) == 1 and checkout.counterpart(gone[0]).is_file() else None


@dataclass
class _StandIn(Agent):
    key = main = "version"
    in_process = False
    version: Version

    async def answer(self, context: TrialContext) -> None:
        await self.version.answer(context)


class _FixtureElsewhere:
    """What a check gets in place of a fixture that cannot be copied out of the earlier agent's process."""

    def _refuse(self, *_: object) -> NoReturn:
        problem = "the fixture is in the earlier agent's process and cannot be pickled"
        raise Ungraded(f"{problem}; have `state` return what the checks need")

    __getattr__ = __getitem__ = __iter__ = __len__ = __eq__ = __str__ = _refuse


def _fixture_in(reply: Reply) -> Any:
    with suppress(Exception):
        return pickle.loads(reply.fixture or b"")
    return _FixtureElsewhere()


def _without_checks(case: Case) -> Case:
    return replace(case, checks=[])


async def _build(command: list[str], checkout: Checkout) -> None:
    if not command:
        return
    trial, fix = Trial("build", 0, 0, made_folder=checkout.suite_folder), "correct `checkout.build`"
    argv, environment = list(map(checkout.moved, command)), checkout.environment(os.environ)
    try:
        async with asyncio.timeout(limits.BUILD_SECONDS):
            exited = await run_command(argv, trial, "", environment | {"PWD": str(checkout.suite_folder)})
    except TimeoutError:
        raise NoflukeError(f"its build took over {limits.BUILD_SECONDS:g} s", fix) from None
    except OSError as error:
        raise NoflukeError(f"its build could not start: {error.strerror}", fix) from None
    if exited.code or exited.flooded:
        raise NoflukeError(f"its build {exited.how}", fix)
    checkout.forget_uses()


def _hook_of(function: Callable[..., Any]) -> Hook | None:
    """Return where another process can find a function, or None if it is not at the top of a file."""
    module, name = sys.modules.get(getattr(function, "__module__", "")), getattr(function, "__qualname__", "")
    found: object = reduce(lambda parent, step: getattr(parent, step, None), name.split("."), module)
    if module is None or (file := file_of(module)) is None or found != function:
        return None
    return Hook(file, module.__package__ or "", name)


def _with_addresses(written: Any) -> Any:
    """Return an agent's settings with each function named by its file, since a pickle would be today's."""

    def address(value: Any) -> Any:
        if not callable(value):
            return value
        if (hook := _hook_of(value)) is None:
            fix = 'define it at the top level of a file, or name it as "file.py:name"'
            raise NoflukeError("another process cannot import the agent's function", fix)
        return f"{hook.file}:{hook.name}"

    settings = map_leaves(address, as_mapping(written))
    if not all(isinstance(leaf, str | int | float | None) for leaf in leaves(settings)):
        fix = "pass plain data, and make the object inside the agent"
        raise NoflukeError("its settings hold an object that today's code made", fix)
    return settings
