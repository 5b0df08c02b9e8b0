"""The OpenTelemetry spans that a Python agent starts, each kept for its own trial.

A process has one global tracer provider, which can be set only once, and it is the user's to set. So we
set none and add no processor: we wrap the methods that start a span, which also reaches providers that
are made later or never made global. Outside a trial the wrappers only pass the call on.
"""

import sys
from collections.abc import Callable, Sequence
from functools import cache, wraps
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from nofluke.agents.pricing import price
from nofluke.core import live
from nofluke.core.data import to_data
from nofluke.core.parts import Workspace
from nofluke.core.trace import Trace
from nofluke.traces.formats.otel.calls import read_spans
from nofluke.traces.formats.otel.span import Span, failure_of, standard_attributes
from nofluke.traces.metrics import CallUsage

_NO_SDK = 0  # In place of a span's id, which is never 0: a span was started, and nothing could record it.


def listen() -> None:
    _wrap_once()
    if "opentelemetry.trace" in sys.modules:
        _warm_up()


@cache
def _warm_up() -> None:
    """Loading the prices takes a while, and later it would hold up every trial in flight."""
    price(CallUsage("any", None, 0, 0))


@cache
def _wrap_once() -> None:
    """Imports nothing: each module is wrapped now if the agent has loaded it, or else when it does."""
    sys.meta_path.insert(0, _OnImport())
    for name, wrap in _WRAPPERS.items():
        if name in sys.modules:
            wrap(sys.modules[name])


def read_log(log: live.ToolLog, workspace: Workspace) -> tuple[Trace, list[live.TimedCall]]:
    if any(_plain(span).kind in ("model", "tool") for span in list(log.unclaimed_spans)):
        log.incomplete = True
        return Trace(), []
    if log.spans.pop(_NO_SDK, None):
        workspace.warn("to read the agent's OpenTelemetry spans: pip install 'nofluke[otel]'")
    if not log.spans:
        return Trace(), []
    trace, calls = read_spans([_plain(span) for span in list(log.spans.values())], price)
    for timed in calls:
        timed.call.after = None  # What a model said inside the agent is no message of the trace.
    return trace, calls


def _plain(span: Any) -> Span:
    attributes = to_data(dict(span.attributes or {}), lenient=True)
    events = {event.name: dict(event.attributes or {}) for event in span.events}
    failed = span.status.status_code.name == "ERROR"
    return Span(
        span.context.span_id,
        span.parent and span.parent.span_id,
        span.name,
        getattr(span.instrumentation_scope, "name", ""),
        span.start_time,
        span.end_time or 2**64,
        standard_attributes(span.name, attributes),
        failure_of(span.status.description, events.get("exception", {})) if failed else None,
    )


def _wrap_sdk(sdk: Any) -> None:
    start_span = sdk.Tracer.start_span

    @wraps(start_span)
    def start_and_keep(tracer: Any, *args: Any, **kwargs: Any) -> Any:
        span = start_span(tracer, *args, **kwargs)
        log, unsure = live.find_log()
        if log is None and not unsure:
            return span
        if not span.is_recording():  # The user's sampler dropped it. Ours is not exported either.
            scope = getattr(getattr(tracer, "_instrumentation_scope", None), "name", "")
            if not isinstance(own := _own_tracer(scope), sdk.Tracer):
                return span
            span = start_span(own, *args, **kwargs)
        if log is None and span.parent:  # The thread was handed the span's parent, though not our context.
            log = next((other for other in unsure if span.parent.span_id in other.spans), None)
        if log is not None:
            log.spans[span.context.span_id] = span
        else:
            for other in unsure:
                other.unclaimed_spans.append(span)
        return span

    sdk.Tracer.start_span = start_and_keep


def _wrap_api(api: Any) -> None:
    """With no provider, tracers record nothing. During a trial, ours stand in."""

    def standing_in(method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def start(tracer: Any, *args: Any, **kwargs: Any) -> Any:
            log, unsure = live.find_log()
            if (log or unsure) and isinstance(api.get_tracer_provider(), api.ProxyTracerProvider):
                scope = getattr(tracer, "_instrumenting_module_name", "")
                if own := _own_tracer(scope):
                    return getattr(own, method.__name__)(*args, **kwargs)
                if log and (scope.startswith("openinference") or "gen_ai." in str(kwargs.get("attributes"))):
                    log.spans[_NO_SDK] = True
            return method(tracer, *args, **kwargs)

        return start

    for name in ("start_span", "start_as_current_span"):
        setattr(api.ProxyTracer, name, standing_in(getattr(api.ProxyTracer, name)))


@cache
def _own_tracer(scope: str) -> Any:
    """Its spans are recorded in full, marked as not sampled, and sent nowhere. None without the SDK."""
    try:
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import SpanLimits, TracerProvider, sampling
    except ImportError:
        return None
    most = sys.maxsize  # By default a long conversation pushes a span's other attributes out.
    provider = TracerProvider(
        sampler=sampling.StaticSampler(sampling.Decision.RECORD_ONLY),
        resource=Resource.get_empty(),
        shutdown_on_exit=False,
        span_limits=SpanLimits(max_span_attributes=most, max_span_attribute_length=most),
    )
    return provider.get_tracer(scope or "unnamed")


_WRAPPERS = {"opentelemetry.trace": _wrap_api, "opentelemetry.sdk.trace": _wrap_sdk}


class _OnImport:
    """Wraps a module as soon as it has run, for an agent that imports its framework on the first call."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _WRAPPERS:
            return None
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and spec.loader is not None:
            run = spec.loader.exec_module

            def run_and_wrap(module: ModuleType) -> None:
                run(module)
                if module.__name__ == name:  # A loader may serve other modules too.
                    _WRAPPERS[name](module)

            spec.loader.exec_module = run_and_wrap  # type: ignore[method-assign]
        return spec
