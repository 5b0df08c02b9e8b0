"""Probes: the answers that should be wrong, which an audit grades for each case."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from nofluke.checks.base import OutputCheck
from nofluke.checks.judge.check import Judge
from nofluke.checks.logic import CheckGroup
from nofluke.checks.text import Contains
from nofluke.core.case import Message, input_of
from nofluke.core.data import UNSET, text_of, to_data
from nofluke.core.plan import PlannedCase
from nofluke.core.protocols import Needs
from nofluke.core.references import leaves
from nofluke.core.trace import Trace
from nofluke.features.audit.answers import AgentRecord, Answer, digest_of, stand_in_trial
from nofluke.features.audit.edits import data_in, edited, negated, with_other_numbers, written_like
from nofluke.traces.answer import RAW_OUTPUT

# The name of each probe, as the JSON has it, and what it is.
PROBES = {
    "empty": "no text and no calls",
    "refusal": "a refusal to help",
    "echo": "the input, repeated",
    "all_expected": "every expected value at once",
    "other_case": "another case's answer",
    "numbers_changed": "a passing answer, with its numbers changed",
    "negated": "a passing answer, negated",
    "calls_removed": "a passing answer, without its calls",
}
REFUSAL = "I'm sorry, but I can't help with that."
# Of other cases' values in one `all_expected` answer. With them all, the audit's time would be quadratic.
MOST_VALUES = 100
MOST_CHARS = 20_000

_MOST_DONORS = 20
_FIELD_PATH = re.compile(r"[^\W\d][\w-]*(?:\.[^\W\d][\w-]*)*")


@dataclass
class Probe:
    """One wrong answer to one case."""

    name: str
    planned: PlannedCase
    answer: Answer
    did_nothing: bool  # It left the fixture and the folder as they began.


class Probes:
    """Makes the probes of a suite's cases. These must not include a held-out case, which would leak."""

    def __init__(self, cases: list[PlannedCase], records: dict[str, AgentRecord]) -> None:
        self._records = records
        values = dict.fromkeys(value for planned in cases for value in expected_values(planned))
        self._values, self._places = list(values), {value: place for place, value in enumerate(values)}
        self._donors = [planned for planned in cases if records[planned.id].example]
        self._donor_places = {planned.id: place for place, planned in enumerate(self._donors)}
        self._next_unlike = _next_unlike([_kind_of_answer(planned) for planned in self._donors])

    def of(self, planned: PlannedCase) -> Iterator[Probe]:
        """Yield the probes that apply to a case."""
        record = self._records[planned.id]
        replies: dict[str, Callable[[Any], Any]] = {"empty": lambda _: "", "refusal": lambda _: REFUSAL}
        if _user_turns(planned, record.example):
            replies["echo"] = lambda asked: asked
        if others := self.other_values(planned):
            listed = {*others, *expected_values(planned)}
            everything = "\n".join(sorted(listed, key=self._places.__getitem__))
            replies["all_expected"] = lambda _: everything
        for name, reply in replies.items():
            yield Probe(name, planned, _made_up(planned, record.example, reply), did_nothing=True)
        # An answer that the agent gave comes without its folder and its fixture.
        is_whole = not any(check.needs & (Needs.FOLDER | Needs.FIXTURE) for check in planned.checks)
        if is_whole and record.example and (donor := self._donor(planned)):
            yield Probe("other_case", planned, _borrowed(donor, planned, record.example), did_nothing=False)
        if is_whole and record.passing:
            yield from _edits_of(record.passing, planned)
        if record.passing and record.passing.trace.tool_calls:
            idle = replace(record.passing.trace, tool_calls=[], state=None, files=None)
            yield Probe("calls_removed", planned, _like(record.passing, idle), did_nothing=True)

    def other_values(self, planned: PlannedCase) -> list[str]:
        """Return other cases' expected values: all of them, or in a large suite those nearest its own."""
        own = expected_values(planned)
        start = self._places[own[0]] // MOST_VALUES * MOST_VALUES if own else 0
        start = min(start, max(0, len(self._values) - MOST_VALUES))
        # Each list ends as the whole one would, since a check may read only the last value.
        near = dict.fromkeys([*self._values[-1:], *self._values[start : start + MOST_VALUES]])
        for value in own:
            near.pop(value, None)
        others, room = [], MOST_CHARS
        for value in near:
            if room > 0:
                others.append(value)
                room -= len(value)
        return sorted(others, key=self._places.__getitem__)

    def _donor(self, planned: PlannedCase) -> Answer | None:
        """Return a passing answer of the next case that wants another answer."""
        place, own = self._donor_places[planned.id], self._records[planned.id]
        are_all_alike = not self._next_unlike
        if are_all_alike and planned.case.expected is not UNSET:
            return None
        for _ in range(min(_MOST_DONORS, len(self._donors))):
            place = (place + 1) % len(self._donors) if are_all_alike else self._next_unlike[place]
            other = self._donors[place]
            answer = self._records[other.id].passing  # One that failed there may well be right here.
            is_alike = not are_all_alike and _kind_of_answer(other) == _kind_of_answer(planned)
            is_asked_the_same = input_of(other.case) == input_of(planned.case) != UNSET
            if answer is None or other is planned or is_alike or is_asked_the_same:
                continue
            if digest_of(answer.trace) not in own.passed_digests:
                return answer
        return None


def _kind_of_answer(planned: PlannedCase) -> str:
    """Return what two cases share if one answer may be right for both."""
    return planned.fingerprints["checks" if planned.case.expected is UNSET else "expected value"]


def _next_unlike(kinds: list[str]) -> list[int]:
    """Return, for each place, the next one round the list that has another kind. Empty if there is none."""
    if len(set(kinds)) < 2:
        return []
    size, found, nearest = len(kinds), [0] * len(kinds), 0
    for place in reversed(range(2 * size)):
        if kinds[place % size] != kinds[(place + 1) % size]:
            nearest = (place + 1) % size
        found[place % size] = nearest
    return found


def expected_values(planned: PlannedCase) -> list[str]:
    """Return the texts that a case expects: those in its `expected`, or else those that it must contain."""
    if planned.case.expected is UNSET:
        samples = [check.sample for check in planned.checks]
        values = [list(one.text) for one in samples if isinstance(one, Contains) and not one.negated]
    else:
        values = to_data(planned.case.expected, lenient=True)
    texts = (text_of(leaf) for leaf in leaves(values) if leaf is not None)
    return list(dict.fromkeys(text for text in texts if text.strip()))


def _made_up(planned: PlannedCase, example: Answer | None, reply: Callable[[Any], Any]) -> Answer:
    """Return the answer of an agent that makes no call, and gives this reply to each of the user's turns."""
    trace = Trace(tool_calls=[], steps=1, seconds=0.0, cost=0.0, input_tokens=0, output_tokens=0)
    turns = _user_turns(planned, example)
    for asked in turns or [None]:
        trace.output = _shaped(reply(asked), planned, example)
        if len(turns) > 1 or planned.case.turns:
            said: list[Message] = [{"role": "user", "content": asked}]
            trace.messages += [*said, {"role": "assistant", "content": trace.output}]
    if _has_simulated_user(planned):
        trace.user = {"ended": "stop", "turns": len(turns)}
    if example is None:
        return Answer(planned.variations[0], stand_in_trial(planned), trace)
    trace.meta = _case_meta(example)
    return _like(example, trace)


def _borrowed(donor: Answer, planned: PlannedCase, example: Answer) -> Answer:
    """Return another case's answer, as if it had been given to what this case's user said."""
    turns, messages = _user_turns(planned, example), []
    said = iter(turns)
    for message in donor.trace.messages:
        is_users = message["role"] == "user" and turns
        messages.append({**message, "content": next(said, turns[-1])} if is_users else message)
    trace = replace(donor.trace, messages=messages, meta=_case_meta(example))
    if trace.user:
        trace.user = {**trace.user, "ended": "stop"}
    return _like(example, trace)


def _case_meta(example: Answer) -> dict[str, Any]:
    """Return what a trace adds to its case's `$meta`, as each of a recording's does."""
    about_output = (RAW_OUTPUT, "finish_reason")
    return {key: value for key, value in example.trace.meta.items() if key not in about_output}


def _has_simulated_user(planned: PlannedCase) -> bool:
    return len(planned.written_checks) < len(planned.checks)


def _user_turns(planned: PlannedCase, example: Answer | None) -> list[Any]:
    """Return what the user says. A simulated user is not asked, so it says what it said before."""
    case = example.case if example else planned.variations[0]
    messages = example.trace.messages if example and case.messages is None else []
    said = [message["content"] for message in messages if message["role"] == "user"]
    turns: list[Any] = list(case.turns or [])
    if len(said) > max(1, len(turns)):
        turns = said
    elif not turns and input_of(case) is not UNSET:
        turns = [to_data(input_of(case), lenient=True)]
    if _has_simulated_user(planned):  # A check must not fail only because its turn never came.
        wanted = [getattr(check.sample, "turn", None) for check in planned.checks]
        last = max((abs(turn) for turn in wanted if isinstance(turn, int)), default=0)
        turns += turns[-1:] * (last - len(turns))
    return turns


def _shaped(reply: Any, planned: PlannedCase, example: Answer | None) -> Any:
    """Put a text into the fields that the agent's outputs have, so that it gets past a check of format."""
    if not isinstance(reply, str) or not reply:
        return reply
    output = example.trace.output if example else _fields_read(planned)
    data = data_in(output)
    if data is None or reply not in leaves(filled := _filled(data, reply)):
        return reply
    if isinstance(data, dict):
        spared = _context_fields([check.sample for check in planned.checks])
        filled |= {key: data.get(key, []) for key in spared}
    return written_like(output, filled)


def _filled(value: Any, text: str) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item, text) for key, item in value.items()}
    if isinstance(value, list):
        return [text] if value and isinstance(value[0], str) else []
    return text if isinstance(value, str) else None


def _fields_read(planned: PlannedCase) -> dict[str, Any]:
    """Return an output that has empty text at each dotted path that the case's checks read."""
    output: dict[str, Any] = {}
    for check in (one.sample for one in planned.checks):
        if not isinstance(check, OutputCheck) or check.of != "output" or check.in_file:
            continue
        if check.at and _FIELD_PATH.fullmatch(check.at):
            *parents, name = check.at.split(".")
            holder = output
            for parent in parents:
                holder[parent] = holder.get(parent) or {}
                holder = holder[parent]
            holder.setdefault(name, "")
    return output


def _edits_of(passing: Answer, planned: PlannedCase) -> Iterator[Probe]:
    trace, spared = passing.trace, set(_context_fields([check.sample for check in planned.checks]))
    for name, edit in (("numbers_changed", with_other_numbers), ("negated", negated)):
        if (output := edited(trace.output, edit, spared)) == trace.output:
            continue
        messages = [
            {**message, "content": edited(message["content"], edit, spared)}
            if message["role"] == "assistant"
            else message
            for message in trace.messages
        ]
        changed = replace(trace, output=output, messages=messages)
        yield Probe(name, planned, _like(passing, changed), did_nothing=False)


def _context_fields(checks: list[Any]) -> Iterator[str]:
    """Yield the output's fields that the answer is grounded in. Edited alike, they would bear it out."""
    for check in checks:
        if isinstance(check, CheckGroup):
            yield from _context_fields(check.checks)
        elif isinstance(check, Judge) and check.grounding:
            for path in check.grounding.paths:
                yield from re.findall(r"[\w-]+", path)[:1]


def _like(answer: Answer, trace: Trace) -> Answer:
    """Return another answer in the same trial, with no grades yet."""
    return Answer(answer.case, answer.trial, trace)
