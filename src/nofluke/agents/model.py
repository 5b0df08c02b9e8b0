"""The `model` agent: a language model and its tools."""

import re
from dataclasses import asdict, dataclass, field, replace
from typing import Annotated, Any, ClassVar

from pydantic import Field

from nofluke.agents.shapes import shape_of
from nofluke.agents.tools.functions import LoadedTool, Tool, by_name, run_calls
from nofluke.agents.tools.mcp_servers import McpServer, tools_of
from nofluke.core.case import Case, Message, chat_in, conversation_of
from nofluke.core.config import NUMERIC
from nofluke.core.data import UNSET, count, json_in, quoted, structured, text_of, to_data
from nofluke.core.errors import AgentError, NoflukeError, Ungraded, suggest
from nofluke.core.media import data_url_of, text_in
from nofluke.core.parts import Workspace
from nofluke.core.protocols import Agent, FieldRole, TrialContext
from nofluke.core.references import child_of
from nofluke.core.trace import Trace
from nofluke.files.attachments import attachments_of, with_attachments
from nofluke.files.prompts import PLACEHOLDER, prompt_text, refuse_unreadable_placeholders
from nofluke.models.chat import Ending, Reply, Request
from nofluke.models.model import Model
from nofluke.traces.answer import RAISE_TOKEN_CAP
from nofluke.traces.metrics import TOKEN_COUNTS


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

    @classmethod
    def records_calls(cls, fields: dict[str, Any]) -> bool:
        return True

    def prepare(self, workspace: Workspace) -> None:
        self.connect(workspace)
        self._workspace = workspace
        self._system = prompt_text(self.system, "system", workspace)
        self._prompt = prompt_text(self.prompt, "prompt", workspace)
        if self._prompt is not None and "{{" not in self._prompt:
            problem = "`prompt` has no {{input}}, so every case would be the same"
            raise NoflukeError(problem, "add {{input}}, or use `system`")
        refuse_unreadable_placeholders(self._prompt or "")
        self._tools = by_name([tool.load(workspace) for tool in self.tools])
        for server in self.mcp:
            server.load(workspace)
        written = self.output_schema
        self._shape = None if written is None else shape_of(written, "`output_schema`", workspace)

    def identity(self) -> Any:
        return {
            **self.behaviour(),
            "system": self._system,
            "prompt": self._prompt,
            "tools": [tool.identity() for tool in self.tools],
            "mcp": [server.identity(self._workspace.folder) for server in self.mcp],
            "max_steps": self.max_steps,
            "output_schema": self._shape and self._shape.schema,
        }

    def admit(self, case: Case) -> None:
        super().admit(replace(case, files=None))
        for file in attachments_of(case.files, self._workspace) if case.files else ():
            if why := self.refusal_of(file.media_type):
                raise NoflukeError(f"{file.name} of case {case.id!r} cannot be sent: {why}", "convert it")
        if self._prompt is not None:
            for turn in case.turns or []:
                _fill(self._prompt, turn, case.id)
        self._chat.admit(self._messages_for(case))

    async def answer(self, context: TrialContext) -> None:
        trace, messages = context.trace, self._messages_for(context.case)
        trace.tool_calls, trace.steps = [], 0
        if self._prompt is not None:
            trace.messages += [message for message in messages if message["role"] == "user"][-1:]
        if context.case.files and not (context.memory or {}).get("history"):  # Later turns have them in that.
            files, last = attachments_of(context.case.files, context.workspace), _last_question(messages)
            messages[last] = messages[last] | {
                "content": with_attachments(messages[last].get("content"), files)
            }
        # The runner's record of earlier turns lacks the tool calls, so the agent keeps its own.
        history: list[Message | Reply] = list(messages)
        if context.memory is not None:
            history = context.memory.setdefault("history", [])
            history.append(messages[-1])
        if not self.mcp:
            reply = await self._run_steps(history, self._tools, context)
        else:
            async with tools_of(self.mcp, context) as mcp_tools:
                reply = await self._run_steps(history, by_name([*self._tools.values(), *mcp_tools]), context)
        self._set_output(reply, context)

    async def _run_steps(
        self, history: list[Message | Reply], tools: dict[str, LoadedTool], context: TrialContext
    ) -> Reply:
        """Ask the model and run its tool calls until it answers, and return that last reply."""
        system = [] if self._system is None else [{"role": "system", "content": self._system}]
        tool_schemas = [tool.schema for tool in tools.values()]
        schema = self._shape.schema if self._shape else None
        for step in range(1, self.max_steps + 1):
            request = Request([*system, *history], tool_schemas, schema)
            reply = await self.ask_in_trial(request, context)
            history.append(reply)
            _add_step(context.trace, reply)
            if reply.ending not in (Ending.NORMAL, Ending.CUT_OFF):
                blame = Ungraded if reply.ending is Ending.UNKNOWN else AgentError
                raise blame(f"the model's reply is not an answer: {reply.flaw}")
            if not reply.calls:
                return reply
            if step < self.max_steps:  # The model would never see the results of the last step's calls.
                await run_calls(reply.calls, tools, context)
        steps = count(self.max_steps, "step")
        raise AgentError(f"ran out of steps: the model was still calling tools after {steps}")

    def _set_output(self, reply: Reply, context: TrialContext) -> None:
        context.trace.output = text = reply.text
        if reply.ending is Ending.CUT_OFF:
            if not text.strip() or self._shape:
                raise AgentError(f"the model ran out of tokens before it answered; {RAISE_TOKEN_CAP}")
            context.trace.mark_cut_off()
            warning = "some replies were cut off at the token cap, and were graded as they stood"
            context.workspace.warn(f"{warning}; {RAISE_TOKEN_CAP}")
        if not (text.strip() or context.trace.tool_calls) and (reply.needs_text or text != reply.raw_text):
            raise AgentError("the model gave no answer: its reply has no content, or only reasoning")
        if self._shape:
            answer = json_in(text)
            if answer is UNSET:
                raise AgentError(f"`output_schema` asks for JSON, but the reply is {quoted(text)}")
            context.trace.output = context.trace.messages[-1]["content"] = to_data(answer, lenient=True)
            if misfit := self._shape.misfit(context.trace.output):
                raise AgentError(f"the reply does not fit `output_schema`: {misfit}")

    def _messages_for(self, case: Case) -> list[Message]:
        """Return the case's conversation, with `prompt` applied to the last user message."""
        messages: list[Message] = to_data(conversation_of(case))
        if self._prompt is not None:
            last = messages[_last_question(messages)]
            is_input = case.messages is None and case.turns is None and not chat_in(case.input)
            asked = case.input if is_input else last.get("content")
            if not is_input and isinstance(asked, list) and (media := list(filter(data_url_of, asked))):
                text = _fill(self._prompt, "\n".join(filter(None, map(text_in, asked))), case.id)
                last["content"] = [{"type": "text", "text": text}, *media]
            else:
                last["content"] = _fill(self._prompt, asked, case.id)
        return messages


def _last_question(messages: list[Message]) -> int:
    """Return the index of the last user message, or of the last message if the user has none."""
    return max((at for at, message in enumerate(messages) if message["role"] == "user"), default=-1)


def _add_step(trace: Trace, reply: Reply) -> None:
    """Add a reply to the trace at once, so that a later timeout or error does not lose it."""
    assert trace.tool_calls is not None and trace.steps is not None
    if text := reply.text:
        trace.messages.append({"role": "assistant", "content": text})
    for call in reply.calls:
        call.after = len(trace.messages)
    trace.tool_calls += reply.calls
    metrics = {"cost": reply.cost, **(asdict(reply.usage) if reply.usage else {})}
    for name in ("cost", *TOKEN_COUNTS):
        so_far = getattr(trace, name) if trace.steps else 0
        more = metrics.get(name)
        setattr(trace, name, None if so_far is None or more is None else so_far + more)
    trace.steps += 1
    trace.model = reply.model


def _fill(template: str, input: Any, case_id: str | None) -> str:
    """Fill each `{{name}}` from the input. It is one pass, so braces in the input itself stay as they are."""

    def value_of(placeholder: re.Match[str]) -> str:
        first, *rest = placeholder[1].split(".")
        value = child_of(input, first) if isinstance(input, dict) else UNSET
        if value is UNSET:
            value = input if first == "input" else child_of(input, first)
        for step in rest:
            value = UNSET if value is UNSET else child_of(value, step)
        if value is UNSET:
            fields = structured(input)
            fix = suggest(placeholder[1], ["input", *(fields if isinstance(fields, dict) else ())])
            problem = f"`prompt` asks for {placeholder[0]}, which the input of case {case_id!r} lacks"
            raise NoflukeError(problem, fix)
        return text_of(value)

    return PLACEHOLDER.sub(value_of, template)
