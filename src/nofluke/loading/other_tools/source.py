"""A file of another tool's results, and what the user chose from it, as in `results.json#provider=new`."""

import math
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from nofluke.core.data import clip, quoted, text_of
from nofluke.core.errors import NoflukeError
from nofluke.core.score import CheckResult
from nofluke.files.text import shown

Option = dict[str, str]  # One thing that can be chosen, such as {"provider": "new", "prompt": "brief"}.

# A name must survive being part of a path, since a run stores where its baseline came from.
_PLAIN_NAME = re.compile(r"[\w.:@+ -]+(/[\w:@+-][\w.:@+ -]*)*")
_NAME_CHARS = 60
_MOST_LISTED = 50
_ROUNDING = 1e-6


class Source:
    """One file, and the choices that follow `#` in its name."""

    def __init__(self, path: Path, choices: str) -> None:
        self.path = path
        self.label = f"{shown(path)}#{choices}" if choices else shown(path)
        self._chosen: dict[str, str] = {}
        self._used: set[str] = set()
        for pair in choices.split(",") if choices else ():
            key, _, value = (part.strip() for part in pair.partition("="))
            if not value or key in self._chosen:
                fix = "write each choice once, as KEY=NAME, with commas between; leave out `#` for a list"
                raise NoflukeError(f"cannot read the choice {quoted(pair)}", fix)
            self._chosen[key] = value

    def choose(self, options: Sequence[Option], notes: Sequence[str] = ()) -> int:
        """Return the position of the one option that was chosen, or raise an error that lists them."""
        keys = list(options[0])
        self._used.update(keys)
        wanted = {key: self._chosen[key] for key in keys if key in self._chosen}
        matching = [at for at, option in enumerate(options) if wanted.items() <= option.items()]
        if len(matching) == 1:
            return matching[0]
        listed = matching or range(len(options))
        varying = [key for key in keys if len({options[at][key] for at in listed}) > 1]
        problem = f"it holds several {' and '.join(f'{key}s' for key in varying)}"
        if not matching:
            problem = f"it has no results for {_written(wanted)}"
        lines = []
        for at in listed[:_MOST_LISTED]:
            option = {key: options[at][key] for key in keys if key in varying or key in wanted}
            note = f"  # {notes[at]}" if notes and notes[at] else ""
            lines.append(f"\n    {self._with(option)}{note}")
        if len(listed) > _MOST_LISTED:
            lines.append(f"\n    and {len(listed) - _MOST_LISTED:,} more")
        raise NoflukeError(problem, f"name one of these:{''.join(lines)}")

    def _with(self, option: Option) -> str:
        """Return this source with further choices, ready to paste into a shell."""
        return shlex.quote(f"{shown(self.path)}#{_written(self._chosen | option)}")

    def refuse_unused_choices(self) -> None:
        if unused := sorted(self._chosen.keys() - self._used):
            known = ", ".join(sorted(self._used))
            fix = f"choose by {known}" if known else "leave out `#` and what follows"
            raise NoflukeError(f"these results have no {quoted(unused[0])} to choose", fix)

    def pass_mark(self) -> float:
        """Return the lowest score that passes, for a tool that gives scores but no verdicts."""
        self._used.add("pass")
        try:
            mark = float(self._chosen.get("pass", 1))
        except ValueError:
            mark = math.nan
        if not 0 < mark < math.inf:
            problem = f"`pass` is {quoted(self._chosen['pass'])}"
            raise NoflukeError(problem, "write the lowest score that passes, above 0, such as pass=0.5")
        return mark

    def grade(self, check: str, score: float, reason: str) -> CheckResult:
        """Hold a score to the pass mark. On a scale that goes past 1, only pass or fail is kept."""
        mark = self.pass_mark()
        if "pass" not in self._chosen and not -_ROUNDING <= score <= 1 + _ROUNDING:
            fix = f"give the lowest score that passes, as in {self._with({'pass': f'{max(score, 1):g}'})}"
            raise NoflukeError(f"{check} gave a score of {score:g}, which is not from 0 to 1", fix)
        passed = score >= mark - _ROUNDING
        value = float(passed) if mark > 1 else min(max(score, 0.0), 1.0)
        return CheckResult(check, passed, value, reason or f"the score is {score:g}")


def _written(choices: Option) -> str:
    return ",".join(f"{key}={value}" for key, value in choices.items())


def names_for(labels: Sequence[object]) -> list[str]:
    """Return a name to choose each by: its label if that is plain and unique, or else its number."""
    texts = [text_of(label).strip() for label in labels]
    times = Counter(texts)
    return [text if times[text] == 1 and _is_plain(text) else str(at) for at, text in enumerate(texts, 1)]


def _is_plain(label: str) -> bool:
    is_whole = clip(label, _NAME_CHARS) == label  # It is short, and holds no secret.
    return is_whole and not label.isdigit() and bool(_PLAIN_NAME.fullmatch(label))
