"""What a check is given to look at."""

from dataclasses import dataclass, field
from typing import Any

from nofluke.core.case import Case
from nofluke.core.protocols import TrialContext
from nofluke.core.trace import Trace
from nofluke.core.trial import Trial


@dataclass(slots=True)
class CheckContext:
    """The argument of a check. In your own checks, all but `trial` are copies that you may change."""

    output: Any  # The agent's output, or the part that `of`, `in_file`, `at` and `extract` select.
    trace: Trace
    case: Case
    trial: Trial
    # The other fields are for the built-in checks, and are not public.
    label: str = "output"  # What a reason calls `output`.
    matches: list[Any] | None = None  # Every match of an `at` that could match several values.
    runner: TrialContext = field(init=False, repr=False, compare=False)

    def to_compare_with(self, expected: Any) -> Any:
        """Return the output, but as a list of matches if a list is expected and `at` matched only once."""
        return self.matches if self.matches and isinstance(expected, list) else self.output


class Missing(Exception):
    """The value to check is absent or unreadable. That fails the check, whether or not it is negated."""
