"""Shows a long run's progress in Jupyter, as one output that is updated in place. It needs no widgets."""

import asyncio
import html
import sys
import time
from collections import Counter
from typing import Any

from nofluke.core.data import clip, count
from nofluke.core.plan import PlannedCase
from nofluke.core.results import STATUSES, TrialRecord
from nofluke.core.trial import current_trial
from nofluke.reports.text import visible
from nofluke.runner.schedule import Watcher

_QUIET_SECONDS = 1.0  # A shorter run shows nothing.
_REDRAW_SECONDS = 0.5


def watcher() -> Watcher:
    """Return what shows a run's progress in a notebook's kernel. Anywhere else, it does nothing."""
    ipython = sys.modules.get("IPython")  # A kernel has imported it.
    in_kernel = ipython and hasattr(ipython.get_ipython(), "kernel")
    if ipython and in_kernel and current_trial.get() is None:  # An agent may start runs of its own.
        return NotebookProgress(ipython.display.DisplayHandle)
    return Watcher()


class NotebookProgress(Watcher):
    def __init__(self, new_handle: Any) -> None:
        self._new_handle = new_handle

    def started(self, suite: str, done: int, total: int) -> None:
        self._suite, self._done, self._total = visible(clip(suite, 80)), done, total
        self._counts: Counter[str] = Counter()
        self._handle: Any = None
        self._began = time.monotonic()
        self._next_draw = self._began + _QUIET_SECONDS
        self._tick()

    def trial_finished(self, case: PlannedCase, trial: TrialRecord) -> None:
        self._done += 1
        self._counts[trial.status] += 1
        self._draw_if_due()  # An agent that never yields to the loop would starve the timer.

    def total_changed(self, by: int) -> None:
        self._total += by

    def stopped(self) -> None:
        self._timer.cancel()
        if self._handle:
            self._draw(is_running=False)

    def _tick(self) -> None:
        """Keep the clock moving while no trial finishes."""
        self._timer = asyncio.get_running_loop().call_later(_REDRAW_SECONDS, self._tick)
        self._draw_if_due()

    def _draw_if_due(self) -> None:
        if (now := time.monotonic()) >= self._next_draw:
            self._next_draw = now + _REDRAW_SECONDS
            self._draw(is_running=True)

    def _draw(self, *, is_running: bool) -> None:
        text = self._sentence(is_running)
        bar = (
            f'<progress max="{max(self._total, 1)}" value="{self._done}" aria-label="Trials done"></progress>'
        )
        markup = f'<div class="tex2jax_ignore mathjax_ignore">{bar} {html.escape(text)}</div>'
        bundle = {"text/plain": text, "text/html": markup}
        if self._handle:
            self._handle.update(bundle, raw=True)
        else:
            self._handle = self._new_handle()
            self._handle.display(bundle, raw=True)

    def _sentence(self, is_running: bool) -> str:
        seconds, left = time.monotonic() - self._began, self._total - self._done
        done = f"{self._done:,} of {count(self._total, 'trial')} in {_clock(seconds)}"
        parts = [f"stopped after {done}" if left and not is_running else done]
        if is_running and left and self._counts:
            parts.append(f"about {_clock(seconds * left / self._counts.total())} left")
        parts += [f"{self._counts[status]:,} {status}" for status in STATUSES[1:] if self._counts[status]]
        return f"{self._suite}: {', '.join(parts)}"


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"
