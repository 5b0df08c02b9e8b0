"""Delays Ctrl-C and SIGTERM until the current work has stopped cleanly."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

stop_signals: list[int] = [signal.SIGINT, signal.SIGTERM]  # The command adds its supervisor's.


@contextmanager
def signals_deferred(stop: Callable[[], object]) -> Iterator[None]:
    """Call `stop` at the first signal, and deliver that signal to its usual handler when the block ends.

    A further signal goes to its handler at once, or to the handler's `again` method if it has one.
    """
    handlers: dict[int, Any] = {}
    if threading.current_thread() is threading.main_thread():
        handlers = {n: signal.getsignal(n) for n in stop_signals if callable(signal.getsignal(n))}
    caught: list[int] = []

    def defer(number: int, _: object) -> None:
        for other, handler in handlers.items():
            signal.signal(other, getattr(handler, "again", handler))
        caught.append(number)
        stop()

    for number in handlers:
        signal.signal(number, defer)
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if caught:
        signal.raise_signal(caught[0])
