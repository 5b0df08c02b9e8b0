"""The cost of model calls that an agent made without us."""

from typing import Any

from nofluke.core.trace import Trace
from nofluke.traces.metrics import CallUsage


def price(spend: CallUsage) -> float | None:
    if spend.model is None or spend.input_tokens is None or spend.output_tokens is None:
        return None
    from nofluke.traces.prices import TokenCounts, listed_cost

    usage = TokenCounts(
        spend.input_tokens, spend.output_tokens, spend.cache_read_tokens, spend.cache_write_tokens
    )
    prefix, _, name = spend.model.replace(":", "/", 1).partition("/")
    # Instrumentation may give a framework as the provider, or put the provider before the model's name.
    guesses: list[tuple[str, Any]] = [(spend.model, spend.provider), (name, prefix), (spend.model, None)]
    for model, provider in guesses:
        if model and (cost := listed_cost(usage, model, provider, "")) is not None:
            return cost
    return None


def add_cost(trace: Trace) -> None:
    """For a trace that gives only its totals."""
    if trace.cost is None:
        counts = trace.input_tokens, trace.output_tokens, trace.cache_read_tokens, trace.cache_write_tokens
        trace.cost = price(CallUsage(trace.model, None, *counts))
