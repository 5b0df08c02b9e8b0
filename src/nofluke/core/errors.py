"""Who is to blame: the user's set-up, the agent, or neither."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from nofluke.core.secrets import redact


class NoflukeError(Exception):
    """Bad usage, a bad suite or bad credentials: something that the user can fix."""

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
    """Raise from an agent or a check when something that is not the agent gave no answer."""


class AgentError(Exception):
    """The agent failed in a way that we can describe. The message is the trial's reason."""


class TryAgain(Exception):
    """A failure that says nothing about the agent, and may pass."""

    def __init__(self, reason: str, after: float | None = None) -> None:
        super().__init__(reason)
        self.after = after


@contextmanager
def placed(place: str | None) -> Iterator[None]:
    """Give `place` to an error that does not know a closer one."""
    try:
        yield
    except NoflukeError as error:
        error.place = error.place or place
        raise


def suggest(word: str, known: Iterable[str]) -> str:
    """The fix for a name that does not exist."""
    by_fold = {name.casefold(): name for name in known}
    if close := get_close_matches(word.casefold(), by_fold, n=1):
        return f"did you mean {by_fold[close[0]]}?"
    names = sorted(by_fold.values())
    if not names:
        return "there are none to choose from, so remove it"
    return f"use one of: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}"


def describe(error: BaseException) -> str:
    """An exception in the words of a traceback's last line."""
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
    return NoflukeError(f"{purpose} needs the {extra} extra", f"pip install 'nofluke[{extra}]'")
