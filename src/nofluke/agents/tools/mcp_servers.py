"""The MCP servers of a `model` agent. Each is a child process that speaks over stdio."""

import asyncio
import logging
import shutil
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Annotated, Any

from pydantic import Field

from nofluke.agents.tools.functions import LoadedTool
from nofluke.core.config import Config
from nofluke.core.data import clip, text_of
from nofluke.core.errors import AgentError, NoflukeError, describe, missing_extra
from nofluke.core.parts import Workspace
from nofluke.core.protocols import TrialContext
from nofluke.core.secrets import hide_in_command, redact
from nofluke.core.trace import ToolCall
from nofluke.core.waiting import off_the_clock
from nofluke.files.descriptors import shortage_behind, wait_out_shortage
from nofluke.models.chat import ToolSchema

START_SECONDS = 120  # A launcher such as npx may have to download the server first.


@dataclass(kw_only=True)
class McpServer(Config):
    """An MCP server. `command` runs in the suite's folder, with `env` and a minimal environment."""

    command: Annotated[list[str], Field(min_length=1)]
    env: dict[str, Any] = field(default_factory=dict)

    def load(self, workspace: Workspace) -> None:
        self.variables = {name: text_of(value) for name, value in self.env.items()}
        self.public = hide_in_command(self.command, self.variables)
        workspace.once("mcp", _import_client)
        program = self.command[0]
        path = str(workspace.folder.absolute() / program) if Path(program).name != program else program
        if shutil.which(path, path=self.variables.get("PATH")) is None:
            fix = "install it or give its path, and make each argument an item of the list"
            raise NoflukeError(f"cannot find the MCP server's program {program!r}", fix)

    def identity(self, folder: Path) -> Any:
        """Return the command, and the source of any script of it that is in the suite's folder."""
        scripts = [folder / word for word in self.command if word.endswith((".py", ".js", ".mjs", ".ts"))]
        return [self.public, [path.read_text(errors="replace") for path in scripts if path.is_file()]]


def _import_client() -> None:
    try:
        from mcp import Client  # noqa: F401
    except ImportError:
        raise missing_extra("an agent with `mcp`", "mcp") from None
    # With no handler, Python would print the library's log, which quotes whatever a server writes.
    logging.getLogger("mcp").addHandler(logging.NullHandler())


class _ServerProcess:
    """A running server. It has its own task, since the client must be closed where it was opened."""

    def __init__(self, server: McpServer, folder: Path) -> None:
        self.users = 0
        self.tools: list[LoadedTool] = []
        self.stopping = asyncio.Event()
        self._name = f"the MCP server `{clip(' '.join(server.command), 200)}`"
        self._started = asyncio.Event()
        self._failure: OSError | str | None = None  # An OSError is a shortage, which may pass.
        self.task = asyncio.create_task(self._serve(server, folder))

    async def ready(self) -> None:
        await self._started.wait()
        if isinstance(self._failure, OSError):
            raise self._failure
        if self._failure is not None:
            fix = "run its command in the suite's folder to see why, and list what it needs under `env`"
            raise NoflukeError(f"{self._name} did not start: {self._failure}", fix)

    def stop(self) -> None:
        if not self._started.is_set() and not self.stopping.is_set():
            self.task.cancel()
        self.stopping.set()

    async def _serve(self, server: McpServer, folder: Path) -> None:
        from mcp import Client, StdioServerParameters, stdio_client

        program, *args = server.command
        parameters = StdioServerParameters(command=program, args=args, env=server.variables, cwd=folder)
        self._log: IO[str] | None = None
        with ExitStack() as files:
            try:
                self._log = files.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
                async with (
                    asyncio.timeout(START_SECONDS) as limit,
                    Client(stdio_client(parameters, self._log), cache=None) as self._client,
                ):
                    await self._list_tools()
                    limit.reschedule(None)
                    self._started.set()
                    await self.stopping.wait()
            except Exception as error:
                if not self._started.is_set():
                    timed_out = isinstance(error, TimeoutError)
                    cause = f"no answer in {START_SECONDS} s" if timed_out else describe(error)
                    self._failure = shortage_behind(error) or _last_log_line(self._log) or cause
            finally:
                self._started.set()
                self.stopping.set()

    async def _list_tools(self) -> None:
        pages = [await self._client.list_tools()]
        while cursor := pages[-1].next_cursor:
            pages.append(await self._client.list_tools(cursor=cursor))
        schemas = [ToolSchema(t.name, t.description, t.input_schema) for page in pages for t in page.tools]
        self.tools = [LoadedTool(schema, self._call) for schema in schemas]

    async def _call(self, call: ToolCall, context: TrialContext) -> None:
        from mcp import ConnectionClosedError

        try:
            result = await self._client.call_tool(call.name, call.args)
        except Exception as error:
            call.error = describe(error)
            if isinstance(error, ConnectionClosedError) or self.stopping.is_set():
                self.stop()  # The next trial starts another.
                raise AgentError(f"{self._name} died: {_last_log_line(self._log) or call.error}") from None
            return
        text = "\n".join(map(_text_of_block, result.content))
        if result.is_error:
            call.error = text or "the tool failed"
        else:
            call.result = text if result.content else result.structured_content or ""


def _text_of_block(block: Any) -> str:
    text = getattr(getattr(block, "resource", block), "text", None)
    return f"[{block.type}: {getattr(block, 'uri', 'not shown')}]" if text is None else str(text)


def _last_log_line(log: IO[str] | None) -> str:
    if log is None or log.closed:
        return ""
    log.seek(0)
    return clip(redact(log.read()).strip().rpartition("\n")[2], 300)


class _Pool:
    """The servers of a run. Trials whose command and `env` are the same share one."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._current: dict[Any, _ServerProcess] = {}
        self._alive: set[_ServerProcess] = set()

    def acquire(self, servers: Sequence[McpServer]) -> list[_ServerProcess]:
        held, started = [], False
        for server in servers:
            key = (tuple(server.command), *server.variables.items())
            if key not in self._current or self._current[key].stopping.is_set():
                self._current[key] = self._start(server)
                started = True
            held.append(self._current[key])
            held[-1].users += 1
        if started:  # Stop idle servers. Settings that use `$trial` would leave one for every trial.
            for key in [key for key, process in self._current.items() if not process.users]:
                self._current.pop(key).stop()
        return held

    def _start(self, server: McpServer) -> _ServerProcess:
        if not self._alive:
            self._workspace.cleanup.push_async_callback(self._stop_all)
        process = _ServerProcess(server, self._workspace.folder)
        self._alive.add(process)
        process.task.add_done_callback(lambda _: self._alive.discard(process))
        return process

    async def _stop_all(self) -> None:
        for process in self._alive:
            process.stop()
        if self._alive:
            await asyncio.wait([process.task for process in self._alive])


@asynccontextmanager
async def tools_of(servers: Sequence[McpServer], context: TrialContext) -> AsyncIterator[list[LoadedTool]]:
    """Yield the servers' tools for one answer. Starting a server does not count as the agent's time."""
    pool = context.workspace.once("mcp servers", lambda: _Pool(context.workspace))
    held: list[_ServerProcess] = []

    def release() -> None:
        while held:
            held.pop().users -= 1

    async def start() -> None:
        release()
        held.extend(pool.acquire(servers))
        with off_the_clock(context):
            for process in held:
                await process.ready()

    try:
        await wait_out_shortage(start, context)
        yield [tool for process in held for tool in process.tools]
    finally:
        release()
