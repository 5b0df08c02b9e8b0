"""Reading and adding up the steps, tokens, time and cost that an agent reports."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from nofluke.core.data import quoted
from nofluke.core.trace import Trace
from nofluke.traces.calls import BadTranscript
from nofluke.traces.prices import TokenCounts, listed_cost

METRICS = ("steps", "seconds", "cost", "input_tokens", "output_tokens")  # A row of a file may give these.
TOKEN_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


def read_metric(name: str, written: Any) -> Any:
    """Return a reported metric as a number, or None if it is blank. Raise BadTranscript if it is invalid."""
    if written is None or written == "":
        return None
    try:
        number = math.nan if isinstance(written, bool) else float(written)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not 0 <= number < 1e12:
        raise BadTranscript(f"{name} should be a number from 0 up, but is {quoted(written, 60)}")
    return number if name in ("seconds", "cost") else int(number)


def metric_or_none(name: str, *candidates: Any) -> Any:
    """Return the first valid candidate. This is for instrumentation's values, which the user cannot fix."""
    for written in candidates:
        with suppress(BadTranscript):
            if (number := read_metric(name, written)) is not None:
                return number
    return None


@dataclass
class CallUsage:
    """The model, tokens and cost of one model call. None means unknown."""

    model: str | None = None
    provider: str | None = None
    input_tokens: int | None = None  # Includes cached tokens.
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost: float | None = None


def read_usage(usage: Any, model: Any = None, provider: Any = None) -> CallUsage:
    """Read a `usage` object, under any of the names that providers and frameworks give its fields."""
    model, provider = (name if isinstance(name, str) else None for name in (model, provider))
    call = CallUsage(model, provider)
    if not isinstance(usage, dict):
        return call
    for key in ("prompt_tokens_details", "input_tokens_details", "input_token_details"):
        if isinstance(usage.get(key), dict):
            usage = usage[key] | usage

    def tokens(*keys: str) -> Any:
        return metric_or_none("input_tokens", *map(usage.get, keys))

    call.input_tokens = tokens("input_tokens", "prompt_tokens")
    call.output_tokens = tokens("output_tokens", "completion_tokens")
    call.cache_read_tokens = tokens("cached_tokens", "cached_input_tokens", "cache_read", "cache_read_tokens")
    call.cache_write_tokens = tokens("cache_write_tokens", "cache_creation")
    read, written = tokens("cache_read_input_tokens"), tokens("cache_creation_input_tokens")
    if call.input_tokens is not None and "prompt_tokens" not in usage and (read, written) != (None, None):
        call.input_tokens += (read or 0) + (written or 0)  # Anthropic's count leaves the cache out.
        call.cache_read_tokens, call.cache_write_tokens = read, written
    return call


def add_totals(trace: Trace, usages: list[CallUsage]) -> None:
    """Set a trace's model, tokens and cost from its model calls. One unknown part makes a total unknown."""
    if not usages:
        return
    trace.model = next((call.model for call in reversed(usages) if call.model), trace.model)
    trace.input_tokens = _total([call.input_tokens for call in usages])
    trace.output_tokens = _total([call.output_tokens for call in usages])
    trace.cost = _total([listed_price(call) if call.cost is None else call.cost for call in usages])
    for name in ("cache_read_tokens", "cache_write_tokens"):  # Often left out when there are none.
        counts = [count for call in usages if (count := getattr(call, name)) is not None]
        setattr(trace, name, sum(counts) if counts and trace.input_tokens is not None else None)


def _total(values: list[Any]) -> Any:
    return None if None in values else sum(values)


def listed_price(call: CallUsage) -> float | None:
    """Return what a model call costs by the price list, or None if its model or tokens are unknown."""
    if call.model is None or call.input_tokens is None or call.output_tokens is None:
        return None
    tokens = TokenCounts(*(getattr(call, name) for name in TOKEN_COUNTS))
    prefix, _, name = call.model.replace(":", "/", 1).partition("/")
    # Instrumentation may give a framework as the provider, or put the provider before the model's name.
    for model, provider in [(call.model, call.provider), (name, prefix), (call.model, None)]:
        if model and (cost := listed_cost(tokens, model, provider)) is not None:
            return cost
    return None


def add_cost(trace: Trace) -> None:
    """Price a trace that has a model and token totals but no cost."""
    if trace.cost is None:
        counts = {name: getattr(trace, name) for name in TOKEN_COUNTS}
        trace.cost = listed_price(CallUsage(trace.model, **counts))
