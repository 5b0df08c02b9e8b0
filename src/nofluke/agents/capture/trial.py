"""Capturing the model calls of one trial."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager
from functools import partial
from time import perf_counter

from aiohttp import web

from nofluke.agents.capture import outages
from nofluke.agents.capture.figures import FIGURES, TrialFigures
from nofluke.agents.capture.model_call import ModelCallRelay
from nofluke.agents.capture.relay import KEY_HEADERS, Passage, Progress, refusal, relay
from nofluke.agents.capture.replies import api_at
from nofluke.agents.capture.server import Line, open_line
from nofluke.agents.sdks.waits import note_wait
from nofluke.core.errors import AgentError, Ungraded, describe
from nofluke.core.protocols import TrialContext
from nofluke.core.secrets import hide_in_settings
from nofluke.core.waiting import off_the_clock
from nofluke.files.descriptors import wait_out_shortage
from nofluke.traces.prices import Price, TokenCounts, listed_cost

Work = Callable[[], Awaitable[web.StreamResponse]]

_GRACE_SECONDS = 1.0  # For the end of a stream that the agent has stopped reading, which has its tokens.
_SAMPLES_PER_TIMEOUT = 16


@asynccontextmanager
async def captured(
    context: TrialContext, price: Price | None, line: Line | None = None
) -> AsyncIterator["Capture"]:
    """Capture the calls of one turn, and add them to its trace. Without a `line`, the trial gets its own."""
    memory = {} if context.memory is None else context.memory
    if "capture" not in memory:
        with off_the_clock(context):
            memory["capture"] = await _start(context, price, line)
        if context.after_turns is not None:
            context.after_turns.callback(memory["capture"].close)
    capture: Capture = memory["capture"]
    try:
        yield capture
    except (AgentError, Ungraded) as error:
        await capture.wait_for_streams()
        raise capture.excuse(agent_failed=True) or error from None
    else:
        await capture.wait_for_streams()
        if (excuse := capture.excuse(agent_failed=context.trace.error is not None)) is not None:
            raise excuse
    finally:
        capture.end_turn()
        if context.after_turns is None:
            capture.close()


async def _start(context: TrialContext, price: Price | None, line: Line | None) -> "Capture":
    if price is None:  # Loading the list in the middle of a call would count as the agent's time.
        context.workspace.once("price list", lambda: listed_cost(TokenCounts(1, 1), "gpt-4o", "openai"))
    if line is not None:
        return Capture(context, price, line, owns_line=False)
    line = await wait_out_shortage(lambda: open_line(context.workspace), context)
    return Capture(context, price, line, owns_line=True)


class Capture:
    """Handles the requests that come on a line while one trial has it."""

    def __init__(self, context: TrialContext, price: Price | None, line: Line, *, owns_line: bool) -> None:
        self.line = line
        self.stated: Collection[str] = FIGURES  # Those that stay as they are, if the agent reports them.
        self._context, self._price, self._owns_line = context, price, owns_line
        self._variables = contextvars.copy_context()  # Secrets are learned in the name of the trial.
        self._tasks: dict[asyncio.Task[web.StreamResponse], Progress] = {}
        self._requests: list[Progress] = []  # Of this turn.
        self._figures = TrialFigures(context)
        self._seen_results: set[tuple[int, str]] = set()
        self._keys: set[str] = set()
        self._has_set_outage = False
        self._excused_until = 0.0
        self._watch()
        line.handler = self._handle

    async def _handle(self, passage: Passage) -> web.StreamResponse:
        progress, work = passage.progress, self._work_for(passage)
        self._requests.append(progress)
        task = asyncio.create_task(self._carry_out(passage, work), context=self._variables.copy())
        self._tasks[task] = progress
        task.add_done_callback(self._tasks.pop)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:  # The agent has hung up, so the provider should stop too.
            if not task.done():
                progress.hung_up = progress.failure is None
                grace = _GRACE_SECONDS if progress.is_model_call and progress.status == 200 else 0
                asyncio.get_running_loop().call_later(grace, task.cancel)
            raise

    def _work_for(self, passage: Passage) -> Work:
        api = api_at(passage.url.raw_path, passage.upstream.provider)
        if passage.is_websocket:
            self._figures.add_websocket(passage.progress)
        if api is None or passage.request.method != "POST":
            return partial(relay, passage)
        passage.progress.is_model_call = True
        call = ModelCallRelay(passage, api, self._context, self._price)
        self._figures.add(call.observed)
        return partial(call.run, self._seen_results)

    async def _carry_out(self, passage: Passage, work: Work) -> web.StreamResponse:
        self._hide_keys(passage)
        try:
            return await work()
        except ConnectionError:
            passage.progress.hung_up = True
            return refusal(400, "the request broke off")
        except Exception as error:  # The server would swallow it, and the agent be blamed.
            passage.progress.failure = Ungraded(f"a call could not be captured: {describe(error)}")
            return refusal(500, describe(error))
        finally:
            passage.progress.ended = perf_counter()
            self._excuse_retries(passage.progress)
            if passage.progress.failure or self._has_set_outage:
                self._note_outage()

    def _hide_keys(self, passage: Passage) -> None:
        """Learn the agent's key, which may come from anywhere, and which a provider's error may quote."""
        for name in KEY_HEADERS:
            if (value := passage.request.headers.get(name)) and value not in self._keys:
                self._keys.add(value)
                hide_in_settings(value.rpartition(" ")[2], "api_key")

    def _excuse_retries(self, progress: Progress) -> None:
        """Once a call has succeeded, take its failed attempts and the pauses after them off the clock."""
        if progress.is_model_call and progress.status == 200 and not progress.failure:
            since = max(outages.first_attempt(self._requests, progress).started, self._excused_until)
            if since < progress.started:
                self._context.waited += progress.started - since
                self._excused_until = progress.started

    def _watch(self) -> None:
        self._note_outage()
        pause = min(5.0, self._context.timeout / _SAMPLES_PER_TIMEOUT)
        self._timer = asyncio.get_running_loop().call_later(pause, self._watch)

    def _note_outage(self) -> None:
        """Keep `context.outage` true, so that a timeout is blamed on the provider when that is fair."""
        failure = outages.last_failure([one for one in self._requests if one.is_model_call])
        wait = outages.longest_wait(self._requests)
        if failure:
            self._context.outage = f"the agent's provider was failing ({str(failure).splitlines()[0]})"
        elif wait or self._has_set_outage:
            note_wait(self._context, wait)
        self._has_set_outage = bool(failure or wait)

    async def wait_for_streams(self) -> None:
        """Wait for the last bytes of replies, since an agent may return as soon as it has its answer."""
        ending = [task for task, one in self._tasks.items() if one.is_model_call and one.status is not None]
        if ending:
            with off_the_clock(self._context):
                await asyncio.wait(ending, timeout=_GRACE_SECONDS)

    def excuse(self, *, agent_failed: bool) -> Exception | None:
        """Return what to raise if the provider is to blame for how this turn ended."""
        if (excuse := outages.excuse(self._requests, agent_failed=agent_failed)) is not None:
            self._context.trace.error = None
        return excuse

    def end_turn(self) -> None:
        """Add the calls that have ended to the turn's trace."""
        self._figures.end_turn(self.stated)
        self._requests = [one for one in self._requests if one.ended is None]
        self._context.outage = None

    def close(self) -> None:
        """End the trial's use of the line. A call that is still in flight is cut off."""
        self._timer.cancel()
        self.line.handler = None
        if self._owns_line:
            self.line.close()
        for task in self._tasks:
            task.cancel()
        self._figures.end_trial()
