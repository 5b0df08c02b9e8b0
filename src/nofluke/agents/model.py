"""A language model, with its tools, as the agent."""

from dataclasses import asdict, dataclass, field
from typing import Annotated, Any, ClassVar

from pydantic import Field

from nofluke.agents.prompts import fill
from nofluke.agents.shapes import shape_of
from nofluke.agents.tools.functions import LoadedTool, Tool, by_name, run_calls
from nofluke.agents.tools.mcp_servers import McpServer, tools_of
from nofluke.core.case import Case, Message, chat_in, conversation_of
from nofluke.core.config import NUMERIC
from nofluke.core.data import UNSET, count, json_in, quoted, to_data
from nofluke.core.errors import AgentError, NoflukeError, Ungraded
from nofluke.core.parts import Workspace
from nofluke.core.protocols import Agent, FieldRole, TrialContext
from nofluke.core.trace import Trace
from nofluke.files.prompts import prompt_text, refuse_unreadable_placeholders
from nofluke.models.chat import RAISE_TOKEN_CAP, Reply, Request
from nofluke.models.endings import Ending
from nofluke.models.model import Model

_FIGURES = ("cost", "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


@dataclass(kw_only=True)
class ModelAgent(Model, Agent):
    """Sends the case to a model, and runs the tools that it calls until it answers."""

    key = main = "model"
    remote = sends_messages = True
    field_roles: ClassVar = {
        "python": FieldRole.FUNCTION,
        "mcp": FieldRole.COMMAND,
        "output_schema": FieldRole.PATH,
        "parameters": FieldRole.PATH,
        "settings": FieldRole.DATA,
        "returns": FieldRole.DATA,
    }
    system: Any = None
    prompt: Any = None
    tools: list[Tool] = field(default_factory=list)
    mcp: list[McpServer] = field(default_factory=list)
    max_steps: Annotated[int, Field(ge=1), NUMERIC] = 20
    output_schema: Any = None

    @classmethod
    def system_path(cls, fields: dict[str, Any]) -> tuple[str, ...]:
        return ("system",)

    @classmethod
    def extras(cls, fields: dict[str, Any]) -> list[str]:
        needed = ["mcp"] if fields.get("mcp") else []
        model = fields.get("model")
        # A name that comes from an environment variable may be any provider's.
        if isinstance(model, str) and (":" in model or "${" in model) and not model.startswith("openai:"):
            needed.append("providers")
        return needed

    def prepare(self, workspace: Workspace) -> None:
        self.connect(workspace)
        self._folder = workspace.folder
        self._system = prompt_text(self.system, "system", workspace)
        self._prompt = prompt_text(self.prompt, "prompt", workspace)
        if self._prompt is not None and "{{" not in self._prompt:
            raise NoflukeError(
                "`prompt` has no {{input}}, so every case would be the same", "add {{input}}, or use `system`"
            )
        refuse_unreadable_placeholders(self._prompt or "")
        self._tools = by_name([tool.load(workspace) for tool in self.tools])
        for server in self.mcp:
            server.load(workspace)
        wanted = self.output_schema
        self._shape = None if wanted is None else shape_of(wanted, "`output_schema`", workspace)

    def identity(self) -> Any:
        return {
            **self.behaviour(),
            "system": self._system,
            "prompt": self._prompt,
            "tools": [tool.identity() for tool in self.tools],
            "mcp": [server.identity(self._folder) for server in self.mcp],
            "max_steps": self.max_steps,
            "output_schema": self._shape and self._shape.schema,
        }

    def admit(self, case: Case) -> None:
        super().admit(case)
        for turn in case.turns or []:
            self._worded(turn, case)
        self.admit_messages(self._asked(case))

    async def answer(self, context: TrialContext) -> None:
        trace, asked = context.trace, self._asked(context.case)
        trace.tool_calls, trace.steps = [], 0
        if self._prompt is not None:
            trace.messages += [message for message in asked if message["role"] == "user"][-1:]
        # The runner's record of earlier turns lacks the tool calls, so we keep our own.
        history: list[Message | Reply] = list(asked)
        if context.memory is not None:
            history = context.memory.setdefault("history", [])
            history.append(asked[-1])
        if not self.mcp:
            reply = await self._steps(history, self._tools, context)
        else:
            async with tools_of(self.mcp, context) as served:
                reply = await self._steps(history, by_name([*self._tools.values(), *served]), context)
        self._take_answer(reply, context)

    async def _steps(
        self, history: list[Message | Reply], tools: dict[str, LoadedTool], context: TrialContext
    ) -> Reply:
        system = [] if self._system is None else [{"role": "system", "content": self._system}]
        offers = [tool.offer for tool in tools.values()]
        schema = self._shape.schema if self._shape else None
        for step in range(1, self.max_steps + 1):
            reply = await self.ask(Request([*system, *history], offers, schema), context)
            history.append(reply)
            _add_step(context.trace, reply)
            if reply.ending not in (Ending.NORMAL, Ending.CUT_OFF):
                blame = Ungraded if reply.ending is Ending.UNKNOWN else AgentError
                raise blame(f"the model's reply is no answer: {reply.flaw}")
            if not reply.calls:
                return reply
            if step < self.max_steps:  # The model would never see the results of the last step's calls.
                await run_calls(reply.calls, tools, context)
        raise AgentError(
            f"ran out of steps: the model was still calling tools after {count(self.max_steps, 'step')}"
        )

    def _take_answer(self, reply: Reply, context: TrialContext) -> None:
        context.trace.output = text = reply.text
        if reply.ending is Ending.CUT_OFF:
            if not text.strip() or self._shape:
                raise AgentError(f"the model ran out of tokens before it answered; {RAISE_TOKEN_CAP}")
            context.trace.mark_cut_off()
            context.workspace.warn(
                f"some replies were cut off at the token cap, and were graded as they stood; {RAISE_TOKEN_CAP}"
            )
        if not (text.strip() or context.trace.tool_calls) and (reply.needs_text or text != reply.raw_text):
            raise AgentError("the model gave no answer: its reply has no content, or only reasoning")
        if self._shape:
            answer = json_in(text)
            if answer is UNSET:
                raise AgentError(f"`output_schema` asks for JSON, but the reply is {quoted(text)}")
            context.trace.output = context.trace.messages[-1]["content"] = to_data(answer, lenient=True)
            if misfit := self._shape.misfit(context.trace.output):
                raise AgentError(f"the reply does not fit `output_schema`: {misfit}")

    def _asked(self, case: Case) -> list[Message]:
        messages: list[Message] = to_data(conversation_of(case))
        if self._prompt is not None:
            last = next((one for one in reversed(messages) if one["role"] == "user"), messages[-1])
            is_input = case.messages is None and case.turns is None and not chat_in(case.input)
            last["content"] = self._worded(case.input if is_input else last.get("content"), case)
        return messages

    def _worded(self, input: Any, case: Case) -> Any:
        return input if self._prompt is None else fill(self._prompt, input, case.id)


def _add_step(trace: Trace, reply: Reply) -> None:
    """At once, so that a timeout or an error later on loses none of it."""
    assert trace.tool_calls is not None and trace.steps is not None
    if text := reply.text:
        trace.messages.append({"role": "assistant", "content": text})
    for call in reply.calls:
        call.after = len(trace.messages)
    trace.tool_calls += reply.calls
    figures = {"cost": reply.cost, **(asdict(reply.usage) if reply.usage else {})}
    for name in _FIGURES:
        so_far, more = getattr(trace, name) if trace.steps else 0, figures.get(name)
        setattr(trace, name, None if so_far is None or more is None else so_far + more)
    trace.steps += 1
    trace.model = reply.model
