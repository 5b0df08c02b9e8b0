"""Regular expressions with a time limit, since a user's pattern may never finish on an agent's text."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from functools import lru_cache
from time import monotonic
from typing import TYPE_CHECKING, TypeVar

from nofluke.core import limits
from nofluke.core.errors import NoflukeError, Ungraded

if TYPE_CHECKING:
    from regex import Match, Pattern

T = TypeVar("T")

_QUICK_SECONDS = 0.01


@lru_cache(maxsize=4096)
def compiled(pattern: str, ignore_case: bool = False) -> "Pattern[str]":
    import regex

    if not pattern:
        raise NoflukeError("the regex is empty, so it would always match", "give it a pattern")
    if "\b" in pattern:
        raise NoflukeError(
            f"the regex {pattern!r} holds a backspace, which is what \\b means in double quotes",
            "put it in 'single quotes' (in Python, r'...')",
        )
    try:
        return regex.compile(pattern, regex.IGNORECASE if ignore_case else 0)
    except (regex.error, RecursionError, OverflowError) as error:
        fix = "put a backslash before each character that should stand for itself"
        raise NoflukeError(f"/{pattern}/ is not a valid regex: {error}", fix) from None


def extracted(match: "Match[str]") -> str | None:
    """Return the first group that took part in the match, or the whole match if the pattern has no group."""
    if not match.re.groups:
        return match[0]
    return next((group for group in match.groups() if group is not None), None)


async def time_limited(work: Callable[[float], T], seconds: float = limits.REGEX_SECONDS) -> T:
    """Run `work`, which is given its time limit and raises TimeoutError. Slow work moves to a thread."""
    try:
        return work(_QUICK_SECONDS)
    except TimeoutError:
        pass
    began = monotonic()
    try:
        return await asyncio.to_thread(work, seconds)
    except TimeoutError:
        if seconds != limits.REGEX_SECONDS and monotonic() - began >= seconds:
            raise Ungraded(f"the check gave no answer in {seconds:g} s") from None
        raise Ungraded(
            f"a regex hit the time limit of {limits.REGEX_SECONDS:g} s; avoid nested repeats like (a|aa)+"
        ) from None


async def first_match(pattern: "Pattern[str]", texts: Iterable[str]) -> "Match[str] | None":
    def search(seconds: float) -> "Match[str] | None":
        matches = (pattern.search(text, timeout=seconds, concurrent=True) for text in texts)
        return next(filter(None, matches), None)

    return await time_limited(search)


async def last_match(pattern: "Pattern[str]", texts: Iterable[str]) -> "Match[str] | None":
    """Return the last match in the first of the texts that has one."""

    def search(seconds: float) -> "Match[str] | None":
        for text in texts:
            if last := deque(pattern.finditer(text, timeout=seconds, concurrent=True), maxlen=1):
                return last[0]
        return None

    return await time_limited(search)
