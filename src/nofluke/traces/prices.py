"""The cost of a model call, from the user's own prices or from the list bundled with genai-prices."""

import time
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

from nofluke.core.config import Amount, Config


@dataclass(frozen=True, slots=True)
class TokenCounts:
    input_tokens: int  # Includes cached tokens.
    output_tokens: int
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None  # The part of the writes that is kept for an hour.


@dataclass(kw_only=True)
class Price(Config):
    """Prices in US dollars per million tokens. Cached tokens cost the same as other input by default."""

    input: Amount
    output: Amount
    cache_read: Amount | None = None
    cache_write: Amount | None = None

    def cost_of(self, usage: TokenCounts) -> float | None:
        read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
        if read + written > usage.input_tokens:
            return None
        return (
            (usage.input_tokens - read - written) * self.input
            + read * (self.input if self.cache_read is None else self.cache_read)
            + written * (self.input if self.cache_write is None else self.cache_write)
            + usage.output_tokens * self.output
        ) / 1e6


def listed_cost(usage: TokenCounts, model: str, provider: str | None, url: str = "") -> float | None:
    """Return the cost in US dollars by the price list, or None if the model is not on it."""
    import genai_prices

    seller = _seller_at(url) or provider
    if not usage.cache_write_1h_tokens and (price := _flat_price(model, seller, time.time() // 60)):
        return price.cost_of(usage)
    counts = {name: tokens for name in TokenCounts.__slots__ if (tokens := getattr(usage, name))}
    try:
        priced = genai_prices.calc_price(genai_prices.Usage(**counts), model, provider_id=seller)
    except (LookupError, ValueError):
        return None
    return float(priced.total_price)


@lru_cache(maxsize=64)
def _flat_price(model: str, seller: str | None, _minute: float) -> Price | None:
    """Return the model's rates, or None if it has price tiers or a fee per request.

    Using cached rates matters because the list's own calculation takes as long as sending a request, and
    blocks other trials. `_minute` expires the cache, since some rates change with the time of day.
    """
    import genai_prices

    try:
        listed = genai_prices.calc_price(genai_prices.Usage(), model, provider_id=seller).model_price
    except (LookupError, ValueError):
        return None
    kinds = ("input", "output", "cache_read", "cache_write")
    rates = {kind: rate for kind in kinds if (rate := getattr(listed, f"{kind}_mtok")) is not None}
    is_flat = all(isinstance(rate, Decimal) for rate in rates.values()) and not listed.requests_kcount
    if not is_flat or not {"input", "output"} <= rates.keys():
        return None
    return Price(**{kind: float(rate) for kind, rate in rates.items()})


@lru_cache(maxsize=64)
def _seller_at(url: str) -> str | None:
    """Return the provider at a URL. Many providers speak OpenAI's protocol, each at its own prices."""
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider(None, None, url).id
    except LookupError:
        return None
