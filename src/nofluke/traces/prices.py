"""What a model call cost."""

import time
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any

from nofluke.core.config import Amount, Config


@dataclass(frozen=True, slots=True)
class TokenCounts:
    input_tokens: int  # Cached ones included.
    output_tokens: int
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None  # Those of the writes that are kept longer, and cost more.


def usage_in(usage: Any, input_key: str, output_key: str) -> TokenCounts | None:
    """Read the `usage` of one of OpenAI's APIs, which differ in these two keys."""
    read, written = _tokens(usage, input_key), _tokens(usage, output_key)
    if not read or written is None:  # No prompt is empty: a server that does not count may send zeros.
        return None
    written = max(written, (_tokens(usage, "total_tokens") or 0) - read)  # Some count reasoning only there.
    details = usage.get(f"{input_key}_details")
    return TokenCounts(
        read, written, _tokens(details, "cached_tokens"), _tokens(details, "cache_write_tokens")
    )


def _tokens(counts: Any, name: str) -> int | None:
    tokens = counts.get(name) if isinstance(counts, dict) else None
    return tokens if type(tokens) is int and 0 <= tokens < 10**12 else None


@dataclass(kw_only=True)
class Price(Config):
    """US dollars for a million tokens. Cached tokens cost as much as other input unless it says otherwise."""

    input: Amount
    output: Amount
    cache_read: Amount | None = None
    cache_write: Amount | None = None

    def of(self, usage: TokenCounts) -> float | None:
        read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
        if read + written > usage.input_tokens:
            return None
        return (
            (usage.input_tokens - read - written) * self.input
            + read * (self.input if self.cache_read is None else self.cache_read)
            + written * (self.input if self.cache_write is None else self.cache_write)
            + usage.output_tokens * self.output
        ) / 1e6


def listed_cost(usage: TokenCounts, model: str, provider: str | None, url: str) -> float | None:
    """In USD, from the list bundled with genai-prices. None if the model is not on it."""
    import genai_prices

    seller = _seller_at(url) or provider
    if not usage.cache_write_1h_tokens and (price := _flat_price(model, seller, time.time() // 60)):
        return price.of(usage)
    counts = {name: tokens for name in TokenCounts.__slots__ if (tokens := getattr(usage, name))}
    try:
        priced = genai_prices.calc_price(genai_prices.Usage(**counts), model, provider_id=seller)
    except (LookupError, ValueError):
        return None
    return float(priced.total_price)


@lru_cache(maxsize=64)
def _flat_price(model: str, seller: str | None, _minute: float) -> Price | None:
    """The model's rates, unless it has tiers or a fee. Some sellers change them with the time of day.

    The list's own arithmetic takes as long as sending the request, and holds up other trials' replies.
    """
    import genai_prices

    try:
        listed = genai_prices.calc_price(genai_prices.Usage(), model, provider_id=seller).model_price
    except (LookupError, ValueError):
        return None
    rates = {
        kind: getattr(listed, f"{kind}_mtok") for kind in ("input", "output", "cache_read", "cache_write")
    }
    flat = {kind: float(rate) for kind, rate in rates.items() if isinstance(rate, Decimal)}
    is_all = len(flat) == sum(rate is not None for rate in rates.values()) and not listed.requests_kcount
    return Price(**flat) if is_all and {"input", "output"} <= flat.keys() else None


@lru_cache(maxsize=64)
def _seller_at(url: str) -> str | None:
    """Many speak OpenAI's protocol, each at prices of its own."""
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider(None, None, url).id
    except LookupError:
        return None
