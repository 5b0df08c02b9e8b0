"""Collecting the OpenTelemetry spans that a Python agent starts, each for its own trial.

A process's global tracer provider can be set only once, and is the user's to set. So nofluke sets none and
adds no processor. It wraps the methods that start a span, which also covers providers that are made later or
are never made global. Outside a trial, the wrappers only pass the call on.
"""

import sys
from collections.abc import Callable, Sequence
from functools import cache, wraps
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from nofluke.core import tool_log as live
from nofluke.core.parts import Workspace
from nofluke.core.trace import Trace
from nofluke.traces.formats import formats
from nofluke.traces.metrics import CallUsage, listed_price

_NO_SDK = 0  # A span id that never occurs. It notes that a span started while the SDK was missing.


def listen() -> None:
    """Start collecting spans, if that has not been done yet."""
    _wrap_once()
    if "opentelemetry.trace" in sys.modules:
        _load_readers()


@cache
def _load_readers() -> None:
    """Load the formats and the price list now. During a run, that would block every trial in flight."""
    formats()
    listed_price(CallUsage("any", None, 0, 0))


@cache
def _wrap_once() -> None:
    """Wrap each OpenTelemetry module now if it is loaded, or else when it is imported. Import nothing."""
    sys.meta_path.insert(0, _OnImport())
    for name, wrap in _WRAPPERS.items():
        if name in sys.modules:
            wrap(sys.modules[name])


def read_log(log: live.ToolLog, workspace: Workspace) -> tuple[Trace, list[live.TimedCall]]:
    """Return the trace that a trial's spans show, and its tool calls with their times."""
    if not (log.spans or log.unclaimed_spans):
        return Trace(), []
    from nofluke.traces.formats.otel.calls import read_spans
    from nofluke.traces.formats.otel.span import from_sdk

    if any(from_sdk(span).kind in ("model", "tool") for span in list(log.unclaimed_spans)):
        log.incomplete = True
        return Trace(), []
    if log.spans.pop(_NO_SDK, None):
        workspace.warn("to read the agent's OpenTelemetry spans: pip install 'nofluke[otel]'")
    trace, calls = read_spans([from_sdk(span) for span in list(log.spans.values())])
    for timed in calls:
        timed.call.after = None  # The trace does not keep the messages of the models inside the agent.
    return trace, calls


def _wrap_sdk(sdk: Any) -> None:
    """Make the SDK's tracers put each span that they start in the current trial's log."""
    start_span = sdk.Tracer.start_span

    @wraps(start_span)
    def start_and_keep(tracer: Any, *args: Any, **kwargs: Any) -> Any:
        span = start_span(tracer, *args, **kwargs)
        log, candidates = live.find_log()
        if log is None and not candidates:
            return span
        if not span.is_recording():  # The user's sampler dropped it, so record a copy that is not exported.
            scope = getattr(getattr(tracer, "_instrumentation_scope", None), "name", "")
            if not isinstance(own := _own_tracer(scope), sdk.Tracer):
                return span
            span = start_span(own, *args, **kwargs)
        if log is None and span.parent:  # This thread lacks the trial's context, but has a parent span.
            log = next((other for other in candidates if span.parent.span_id in other.spans), None)
        if log is not None:
            log.spans[span.context.span_id] = span
        else:
            for other in candidates:
                other.unclaimed_spans.append(span)
        return span

    sdk.Tracer.start_span = start_and_keep


def _wrap_api(api: Any) -> None:
    """Make tracers record during a trial even if the user has set no provider."""

    def with_own_tracer(method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def start(tracer: Any, *args: Any, **kwargs: Any) -> Any:
            log, candidates = live.find_log()
            if (log or candidates) and isinstance(api.get_tracer_provider(), api.ProxyTracerProvider):
                scope = getattr(tracer, "_instrumenting_module_name", "")
                if own := _own_tracer(scope):
                    return getattr(own, method.__name__)(*args, **kwargs)
                if log and (scope.startswith("openinference") or "gen_ai." in str(kwargs.get("attributes"))):
                    log.spans[_NO_SDK] = True
            return method(tracer, *args, **kwargs)

        return start

    for name in ("start_span", "start_as_current_span"):
        setattr(api.ProxyTracer, name, with_own_tracer(getattr(api.ProxyTracer, name)))


@cache
def _own_tracer(scope: str) -> Any:
    """Return a tracer whose spans are recorded in full but never exported, or None without the SDK."""
    try:
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import SpanLimits, TracerProvider, sampling
    except ImportError:
        return None
    no_limit = sys.maxsize  # By default a long conversation pushes a span's other attributes out.
    provider = TracerProvider(
        sampler=sampling.StaticSampler(sampling.Decision.RECORD_ONLY),
        resource=Resource.get_empty(),
        shutdown_on_exit=False,
        span_limits=SpanLimits(max_span_attributes=no_limit, max_span_attribute_length=no_limit),
    )
    return provider.get_tracer(scope or "unnamed")


_WRAPPERS = {"opentelemetry.trace": _wrap_api, "opentelemetry.sdk.trace": _wrap_sdk}


class _OnImport:
    """An import hook that wraps OpenTelemetry's modules, for an agent that imports them on first call."""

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
