"""Calling Anthropic, Google, Bedrock and other providers through pydantic-ai's direct API."""

import json
import re
import warnings
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast
from urllib.parse import urlsplit

import httpx2
from pydantic_ai import exceptions as raised
from pydantic_ai import messages as parts
from pydantic_ai.direct import model_request
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.providers import infer_provider_class
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from nofluke.core.case import Message
from nofluke.core.data import clip
from nofluke.core.errors import AgentError, NoflukeError, TryAgain, Ungraded, describe, missing_extra, suggest
from nofluke.core.media import IMAGES, PDF, data_url_of, text_in
from nofluke.core.parts import Workspace
from nofluke.core.secrets import hide_in_url
from nofluke.core.trace import ToolCall
from nofluke.core.waiting import Clock, off_the_clock
from nofluke.files.attachments import attachment_in
from nofluke.files.descriptors import shortage_behind
from nofluke.models.chat import Ending, Reply, Request, ending_of, result_text
from nofluke.models.http.credentials import read_key
from nofluke.models.http.endpoint import check_url
from nofluke.models.http.failures import AccessDenied, Provider
from nofluke.models.http.retry import RateLimited
from nofluke.models.http.stalls import stall_timer
from nofluke.models.tool_names import GOOGLES_NAME, USUAL_NAME
from nofluke.traces.calls import BadTranscript, set_args
from nofluke.traces.messages import calls_of_message, text_of_message
from nofluke.traces.prices import TokenCounts

_BUNDLED = ("anthropic", "google", "bedrock")  # The `providers` extra installs their SDKs.
# Google does not list GIF, and pydantic-ai has no way to send the rest.
_NOT_TAKEN = {"google": ("image/gif",), "groq": (PDF,), "huggingface": (PDF,), "cohere": (*IMAGES, PDF)}
# From botocore and google-auth, by name, since either may be absent.
_NO_CREDENTIALS = ("NoCredentialsError", "TokenRetrievalError", "DefaultCredentialsError")
_KEEP_ALIVE = re.compile(rb"(\s|event: ping\r?\ndata: .*\n)*+")


class ProviderChat:
    """The client for every provider but OpenAI."""

    def __init__(
        self, model: str, base_url: str | None, api_key: str | None, headers: dict[str, str]
    ) -> None:
        self._name = model.partition(":")[0]
        self.tool_name = GOOGLES_NAME if self._name.startswith("google") else USUAL_NAME
        cls = _provider_class(model, self._name)
        variable = next(iter(getattr(cls, "credential_env_vars", ())), "the provider's credentials")
        key = read_key(api_key)
        self.url = hide_in_url(check_url(base_url, "base_url")) if base_url else ""
        self.target = self.url
        self._own_settings: dict[str, Any] = {"extra_headers": headers} if headers else {}
        self._model: Model | NoflukeError
        self._is_open = False
        given = {name: value for name, value in (("api_key", key), ("base_url", base_url)) if value}
        try:
            provider = cls(**given)
        except TypeError:
            raise NoflukeError(f"{self._name} does not take `{'` and `'.join(given)}`", "remove it") from None
        except Exception as error:  # Raise it on the first call, since --dry-run needs no key.
            problem = f"{self._name} is not set up: {str(error).partition(' or pass it via')[0]}"
            self._model, self.host = NoflukeError(problem, f"check {variable}, or give `api_key`"), self._name
            return
        try:
            self._model = infer_model(model, lambda _: provider)
        except raised.UserError as error:
            raise NoflukeError(f"cannot use the model {model!r}: {error}", "check its name") from None
        self.target = hide_in_url(str(provider.base_url))
        self.host = urlsplit(self.target).netloc
        self._provider = Provider(self.host, key, variable, f"check the model's name ({model}) and base_url")
        if self._name == "bedrock":  # Turn off the SDK's own retries. boto3 has no setting for it.
            events = provider.client.meta.events
            events.unregister("needs-retry.bedrock-runtime", unique_id="retry-config-bedrock-runtime")
        else:
            self._own_settings["max_retries"] = 0

    def refusal_of(self, media_type: str) -> str | None:
        is_refused = media_type in _NOT_TAKEN.get(self._name.partition("-")[0], ())
        return f"{self._name} does not take {media_type}" if is_refused else None

    def admit(self, messages: Sequence[Message]) -> None:
        for message in messages:
            for block in message["content"] if isinstance(message.get("content"), list) else []:
                if not isinstance(block, dict) or block.get("type", "text") == "text":
                    continue
                file = _file_in(block) if message["role"] == "user" else None
                if file is None:
                    problem = f"only text can be sent to {self._name}, or a user's image or PDF as a data URL"
                    fix = "put the file in the case's `files`, or use an openai: model with `base_url`"
                    raise NoflukeError(f"{problem}, but a message holds more", fix)
                if why := self.refusal_of(file.media_type):
                    raise NoflukeError(f"a message cannot be sent: {why}", "convert the file")
        try:
            list(_history(messages))
        except BadTranscript as error:
            raise NoflukeError(f"cannot read the messages: {error}", "use OpenAI's format") from None

    def native_to_data(self, native: Any) -> Any:
        return parts.ModelMessagesTypeAdapter.dump_python([native], mode="json")[0]

    def native_from_data(self, data: Any) -> Any:
        return parts.ModelMessagesTypeAdapter.validate_json(json.dumps([data]))[0]

    async def send(
        self, request: Request, settings: dict[str, Any], workspace: Workspace, clock: Clock
    ) -> Reply:
        if isinstance(self._model, NoflukeError):
            raise self._model
        if not self._is_open:
            self._is_open = True
            cleanup = workspace.cleanup
            cleanup.callback(setattr, self, "_is_open", False)
            cleanup.enter_context(warnings_into(workspace))
            with off_the_clock(clock):  # It imports the SDK's network code.
                await cleanup.enter_async_context(self._model)
        _time_stalls_of(getattr(self._model.provider, "_own_http_client", None))  # Bedrock has none.
        try:
            response = await model_request(
                self._model,
                list(_history(request.messages)),
                model_settings=cast(ModelSettings, settings | self._own_settings),
                model_request_parameters=_parameters(request),
                instrument=False,
            )
        except Exception as error:
            raise self._failure(error, str(request.messages)) from None
        if response.state == "suspended":
            raise Ungraded(f"{self.host} paused the turn to run its own tools, which is not supported")
        # The bundled providers always give a finish reason, so a reply without one was cut short.
        reply = _reply(response, self._model.model_name, "error" if self._name in _BUNDLED else "stop")
        if reply.ending is Ending.OUTAGE or (response.state == "incomplete" and reply.flaw is None):
            raise TryAgain(f"{self.host} broke off its reply")
        return reply

    def _failure(self, error: Exception, sent: str) -> Exception:
        """Translate an SDK's error into one that says whether to retry, blame the request or stop."""
        provider, problem = self._provider, f"{self.host}: {clip(describe(error), 300)}"
        if blocked := shortage_behind(error) or provider.proxy_refusal_behind(error):
            return blocked
        failure = None
        if isinstance(error, raised.ModelHTTPError):
            problem = provider.describe_reply(error.status_code, error.body)
            failure = provider.failure(error.status_code, error.headers or {}, error.body, sent)
            if isinstance(failure, RateLimited) and error.status_code in (402, 403):
                return failure  # pydantic-ai would go by the status, and stop the run.
        # pydantic-ai knows each provider's own codes, so its categories come before the status.
        if isinstance(error, raised.ModelQuotaExceededError):
            return provider.out_of_credit(problem)
        if isinstance(error, raised.ModelAuthenticationError):
            return failure if isinstance(failure, AccessDenied) else provider.key_rejected(problem)
        if isinstance(error, raised.ModelNotFoundError):
            return NoflukeError(problem, provider.if_not_found)
        if type(error.__cause__ or error).__name__ in _NO_CREDENTIALS:
            fix = "give `api_key`, or log in as the provider's own tools do"
            return AccessDenied(f"there are no usable credentials for {problem}", fix)
        is_outage = isinstance(failure, TryAgain | Ungraded)
        if isinstance(error, raised.ModelRateLimitError | raised.ModelUnavailableError) and not is_outage:
            return RateLimited(problem, error.retry_after)
        if failure is not None:
            return failure
        if isinstance(error, raised.UserError):
            return NoflukeError(f"the request cannot be sent to {self._name}: {error}", "change the agent")
        if isinstance(error, raised.ContentFilterError | raised.ModelRequestRejectedError):
            return AgentError(problem)
        if isinstance(error, raised.ModelConnectionError) and error.phase == "connect":
            return provider.unreachable()
        is_unreadable = isinstance(error, raised.ModelInvalidResponseError)
        if isinstance(error, raised.ModelAPIError) and not is_unreadable:
            return TryAgain(problem, error.retry_after)
        return Ungraded(f"no usable reply from {problem}")


@contextmanager
def warnings_into(workspace: Workspace) -> Iterator[None]:
    """Put pydantic-ai's warnings, such as about a retired model, in the report instead of on stderr."""
    with warnings.catch_warnings():
        show = warnings.showwarning

        def report(message: Warning | str, category: type[Warning], filename: str, *rest: Any) -> None:
            if "pydantic_ai" in filename:
                workspace.warn(str(message))
            else:
                show(message, category, filename, *rest)

        warnings.showwarning = report  # type: ignore[assignment]
        yield


def refuse_unknown_settings(settings: Iterable[str], provider: str) -> None:
    """Raise for settings that pydantic-ai would silently drop."""
    known = ModelSettings.__annotations__.keys() - {"max_retries"}
    for key in settings:
        if key not in known and not key.startswith((f"{provider.partition('-')[0]}_", "openai_")):
            raise NoflukeError(f"{provider} has no setting {key!r}", suggest(key, known))


def _provider_class(model: str, name: str) -> Any:
    try:
        return infer_provider_class(name)
    except ValueError:
        bundled = ", ".join(f"{known}:" for known in _BUNDLED)
        fix = f"start with {bundled} or openai: (with `base_url` for another server)"
        raise NoflukeError(f"the model {model!r} does not start with a known provider", fix) from None
    except ImportError as error:
        if name in _BUNDLED:
            raise missing_extra(f"the model {model!r}", "providers") from None
        raise NoflukeError(f"the model {model!r} needs its provider's package", str(error)) from None


def _parameters(request: Request) -> ModelRequestParameters:
    tools = [
        ToolDefinition(name=tool.name, description=tool.description, parameters_json_schema=tool.parameters)
        for tool in request.tools
    ]
    if request.schema is None:
        return ModelRequestParameters(function_tools=tools)
    output = OutputObjectDefinition(json_schema=request.schema, name="output")
    return ModelRequestParameters(function_tools=tools, output_mode="native", output_object=output)


def _history(messages: Sequence[Message | Reply]) -> Iterator[parts.ModelMessage]:
    """Convert messages in OpenAI's format, and earlier replies, to pydantic-ai's messages."""
    pending: list[parts.ModelRequestPart] = []
    names: dict[str | None, str] = {}  # Of the tools in the case's own messages, by call id.
    for item in messages:
        if isinstance(item, Reply) or item["role"] == "assistant":
            if pending:
                yield parts.ModelRequest(pending)
            yield item.native if isinstance(item, Reply) else _earlier_reply(item, names)
            pending = [_result(call) for call in item.calls] if isinstance(item, Reply) else []
        elif item["role"] == "user":
            pending.append(parts.UserPromptPart(_user_content(item)))
        elif item["role"] in ("system", "developer"):
            pending.append(parts.SystemPromptPart(text_of_message(item)))
        elif (call_id := item.get("tool_call_id")) in names:
            pending.append(parts.ToolReturnPart(names[call_id], text_of_message(item), str(call_id)))
        else:
            raise BadTranscript(f"a {item['role']} message answers no earlier call")
    if pending:
        yield parts.ModelRequest(pending)


def _user_content(message: Message) -> str | list[str | parts.BinaryContent]:
    blocks = message["content"] if isinstance(message.get("content"), list) else []
    files = [_file_in(block) for block in blocks]
    if not any(files):
        return text_of_message(message)
    return [one for file, block in zip(files, blocks, strict=True) if (one := file or text_in(block))]


def _file_in(block: Any) -> parts.BinaryContent | None:
    file = attachment_in(data_url_of(block) or "", "")
    return parts.BinaryContent(file.content(), media_type=file.media_type) if file else None


def _earlier_reply(message: Message, names: dict[str | None, str]) -> parts.ModelResponse:
    text, calls = text_of_message(message), calls_of_message(message)
    names.update({call.id: call.name for call in calls})
    made = [parts.ToolCallPart(call.name, call.invalid_args or call.args, str(call.id)) for call in calls]
    return parts.ModelResponse([parts.TextPart(text), *made] if text else made)


def _result(call: ToolCall) -> parts.ToolReturnPart:
    if call.error is not None and call.result is None:
        return parts.ToolReturnPart(call.name, result_text(call), str(call.id), outcome="failed")
    return parts.ToolReturnPart(call.name, result_text(call), str(call.id), outcome="success")


def _reply(response: parts.ModelResponse, name: str, if_no_reason: str) -> Reply:
    calls = []
    for part in response.tool_calls:
        calls.append(ToolCall(part.tool_name, id=part.tool_call_id))
        set_args(calls[-1], part.args)
    counts, usage = response.usage, None
    if counts.input_tokens:  # pydantic-ai gives 0 for what was not reported.
        usage = TokenCounts(
            counts.input_tokens,
            counts.output_tokens,
            counts.cache_read_tokens,
            counts.cache_write_tokens,
            getattr(counts, "cache_write_1h_tokens", None),
        )
    own = str((response.provider_details or {}).get("finish_reason") or "")
    ending = ending_of(response.finish_reason or own or if_no_reason, own)
    reason, model = own or response.finish_reason or "", response.model_name or name
    needs_text = any(isinstance(part, parts.ThinkingPart) for part in response.parts)
    return Reply(response.text or "", calls, ending, reason, model, usage, response, needs_text)


def _time_stalls_of(client: object) -> None:
    """Report each chunk that the SDK reads to the stall timer, so that a slow reply is not a stall."""
    if isinstance(client, httpx2.AsyncClient) and _on_response not in client.event_hooks["response"]:
        client.event_hooks["response"].append(_on_response)


async def _on_response(response: httpx2.Response) -> None:
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    response.stream = _TimedStream(response.stream)


class _TimedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream, self._timer = stream, stall_timer()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            if not _KEEP_ALIVE.fullmatch(chunk):
                self._timer.heard()
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
