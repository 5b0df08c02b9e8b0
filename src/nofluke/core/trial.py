"""The trial in progress, as `nofluke.current()` gives it to an agent's own code."""

import threading
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

_making_folder = threading.Lock()


class Caller(Protocol):
    def __call__(self, function: Callable[..., Any], /, *args: Any) -> Awaitable[Any]:
        """Call a user's function, sync or async, without blocking the other trials."""


@dataclass(slots=True, weakref_slot=True)  # Its secrets are remembered for as long as it lives.
class Trial:
    """One attempt at one case. `seed` follows from the run's seed, the case and `index`."""

    id: str
    index: int
    seed: int
    fixture: Any = None
    # These two are not public.
    made_folder: Path | None = None
    make_folder: Callable[[], Path] | None = field(default=None, repr=False)

    @property
    def folder(self) -> Path | None:
        """The trial's temporary folder, which is made on first use. None if the trial cannot have one."""
        if self.made_folder is None and (make := self.make_folder):
            with _making_folder:  # Two of the agent's threads may ask at once.
                self.made_folder = self.made_folder or make()
        return self.made_folder

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave out `make_folder`, since nothing would remove a folder that another process made."""
        return Trial, (self.id, self.index, self.seed, self.fixture, self.made_folder)


current_trial: ContextVar[Trial | None] = ContextVar("nofluke_trial", default=None)


def current() -> Trial:
    """Return the trial that is running: its `id`, `index`, `seed`, `folder` and `fixture`."""
    trial = current_trial.get()
    if trial is None:
        raise LookupError(
            "nofluke.current() was called outside a trial. In a thread of your own, "
            "run the code through contextvars.copy_context().run"
        )
    return trial
