"""The exceptions that say who is to blame: the user's setup, the agent, or neither."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from nofluke.core.secrets import redact


class NoflukeError(Exception):
    """A problem that the user can fix, such as a bad suite or API key. The command exits with 2."""

    def __init__(self, problem: str, fix: str | None = None, place: str | None = None) -> None:
        super().__init__(problem)
        self.problem = problem
        self.fix = fix
        self.place = place

    def __str__(self) -> str:
        place = f"{self.place}: " if self.place else ""
        fix = f"\n  fix: {self.fix}" if self.fix else ""
        return redact(f"{place}{self.problem}{fix}")


class Ungraded(Exception):
    """Raise this from an agent or a check when a trial cannot be graded, through no fault of the agent."""


class AgentError(Exception):
    """The agent failed. The trial's status is `error`, and the message is its reason."""


class TryAgain(Exception):
    """A temporary failure, such as a rate limit. `after` is how many seconds to wait, if that is known."""

    def __init__(self, reason: str, after: float | None = None) -> None:
        super().__init__(reason)
        self.after = after


class placed:  # A class, since it is entered several times for each case, and a generator is slower.
    """Add `place` (a `file:line`) to any NoflukeError from the block that has none yet."""

    def __init__(self, place: str | None) -> None:
        self._place = place

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, NoflukeError):
            error.place = error.place or self._place


def suggest(word: str, known: Iterable[str], otherwise: str | None = None) -> str:
    """Return the fix for an unknown name: the closest known one, or else `otherwise` or a list of them."""
    by_fold = {name.casefold(): name for name in known}
    if close := get_close_matches(word.casefold(), by_fold, n=1):
        return f"did you mean {by_fold[close[0]]}?"
    if otherwise:
        return otherwise
    names = sorted(by_fold.values())
    if not names:
        return "there are none to choose from, so remove it"
    return f"use one of: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}"


def describe(error: BaseException) -> str:
    """Return an exception's type and message, as on the last line of a traceback."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    try:
        message = str(error)
    except Exception:
        message = ""
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def causes(error: BaseException) -> Iterator[BaseException]:
    """Yield an exception and every one that led to it, including the members of exception groups."""
    waiting, seen = [error], set()
    while waiting:
        if id(error := waiting.pop()) not in seen:
            seen.add(id(error))
            yield error
            waiting += filter(None, [error.__cause__, error.__context__])
            if isinstance(error, BaseExceptionGroup):
                waiting += error.exceptions


def missing_extra(purpose: str, extra: str) -> NoflukeError:
    """Return the error that tells the user which optional dependency to install."""
    return NoflukeError(f"{purpose} needs the {extra} extra", f"pip install 'nofluke[{extra}]'")
