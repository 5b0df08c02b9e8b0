"""The numbers that a transcript reports."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from nofluke.core.data import quoted
from nofluke.core.trace import Trace
from nofluke.traces.calls import BadTranscript

METRICS: dict[str, type[int | float]] = {
    "steps": int,
    "seconds": float,
    "cost": float,
    "input_tokens": int,
    "output_tokens": int,
}


def read_metric(name: str, written: Any) -> Any:
    if written is None or written == "":
        return None
    try:
        number = math.nan if isinstance(written, bool) else float(written)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not 0 <= number < 1e12:
        raise BadTranscript(f"{name} should be a number from 0 up, but is {quoted(written, 60)}")
    return METRICS.get(name, int)(number)


def metric_or_none(name: str, *candidates: Any) -> Any:
    """The first that is a number. For what instrumentation wrote, which the user cannot correct."""
    for written in candidates:
        with suppress(BadTranscript):
            if (figure := read_metric(name, written)) is not None:
                return figure
    return None


@dataclass
class CallUsage:
    """What one model call used. None is unknown."""

    model: str | None = None
    provider: str | None = None
    input_tokens: int | None = None  # Cached ones included.
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost: float | None = None


Pricer = Callable[[CallUsage], float | None]


def read_usage(usage: Any, model: Any = None, provider: Any = None) -> CallUsage:
    """From a `usage` object of OpenAI, Anthropic, LangChain or pydantic-ai."""
    spend = CallUsage(
        model if isinstance(model, str) else None, provider if isinstance(provider, str) else None
    )
    if not isinstance(usage, dict):
        return spend
    for key in ("prompt_tokens_details", "input_tokens_details", "input_token_details"):
        if isinstance(usage.get(key), dict):
            usage = usage[key] | usage

    def tokens(*keys: str) -> Any:
        return metric_or_none("input_tokens", *map(usage.get, keys))

    spend.input_tokens = tokens("input_tokens", "prompt_tokens")
    spend.output_tokens = tokens("output_tokens", "completion_tokens")
    spend.cache_read_tokens = tokens(
        "cached_tokens", "cached_input_tokens", "cache_read", "cache_read_tokens"
    )
    spend.cache_write_tokens = tokens("cache_write_tokens", "cache_creation")
    read, written = tokens("cache_read_input_tokens"), tokens("cache_creation_input_tokens")
    if spend.input_tokens is not None and "prompt_tokens" not in usage and (read, written) != (None, None):
        spend.input_tokens += (read or 0) + (written or 0)  # Anthropic's count leaves the cache out.
        spend.cache_read_tokens, spend.cache_write_tokens = read, written
    return spend


def add_totals(trace: Trace, spends: list[CallUsage], price: Pricer | None = None) -> None:
    """A total is known only if every call's share is."""
    if not spends:
        return
    trace.model = next((spend.model for spend in reversed(spends) if spend.model), None)
    trace.input_tokens = _total([spend.input_tokens for spend in spends])
    trace.output_tokens = _total([spend.output_tokens for spend in spends])
    trace.cost = _total([price(spend) if price and spend.cost is None else spend.cost for spend in spends])
    for name in ("cache_read_tokens", "cache_write_tokens"):  # Often left out when there are none.
        counts = [count for spend in spends if (count := getattr(spend, name)) is not None]
        setattr(trace, name, sum(counts) if counts and trace.input_tokens is not None else None)


def _total(shares: list[Any]) -> Any:
    return None if None in shares else sum(shares)
