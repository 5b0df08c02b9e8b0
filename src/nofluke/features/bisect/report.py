"""Says what a search found, in the terminal and as JSON."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal, NamedTuple

from rich.text import Text

from nofluke.analysis.formatting import sentence
from nofluke.core.data import clip, count
from nofluke.core.results import TrialRecord
from nofluke.core.secrets import redact
from nofluke.features.bisect.search import Candidate
from nofluke.features.bisect.signals import Signal
from nofluke.features.bisect.workflow import Bisection
from nofluke.reports.comparison_documents import comparison_document
from nofluke.reports.documents import FORMAT, trial_document
from nofluke.reports.text import labelled, plain, sections, warning_line
from nofluke.reports.timeline import entry, events

Outcome = Literal["found", "several", "not_worse", "undecided", "stopped"]

_ROWS = 10
_WIDTH = 300


class Example(NamedTuple):
    position: int
    trial: TrialRecord


class Report:
    def __init__(self, bisection: Bisection) -> None:
        self._bisection, self._commits = bisection, bisection.commits
        self._results = {position: bisection.result_at(position) for position in sorted(bisection.runs)}
        self._last = len(self._commits) - 1
        comparison = self._results[self._last].summary.against_first
        assert comparison is not None
        self._comparison = comparison
        self._candidates = bisection.search.candidates() if bisection.search else []

    @cached_property
    def outcome(self) -> Outcome:
        if self._bisection.is_stopped:
            return "stopped"
        if self._candidates:
            return "found" if len(self._candidates) == 1 else "several"
        return "not_worse" if self._is_no_worse and not self._unmade_checks else "undecided"

    @property
    def exit_code(self) -> int:
        return 0 if self.outcome == "found" else 3

    @property
    def reason(self) -> str:
        ends = f"{self._comparison.after.label} against {self._comparison.before.label}"
        if self.outcome == "stopped":
            return "The search stopped at --max-cost."
        if self.outcome == "found":
            position, probability = self._candidates[0]
            commit = self._commits[position][:8]
            return f"{commit} is the first bad commit, with probability {_chance(probability)}."
        if self.outcome == "several":
            is_blocked = any(one.position in self._bisection.skipped for one in self._candidates)
            why = "commits between them cannot run" if is_blocked else "the trials cannot tell them apart"
            return f"The first bad commit is one of {len(self._candidates):,}; {why}."
        if self.outcome == "undecided" and self._is_no_worse:
            unmade = f"the check {self._unmade_checks[0]} had no output to compare with"
            return f"No fall showed, {ends}, but {unmade}, so these commits are not cleared."
        if self.outcome == "undecided":
            return sentence(
                f"the two ends could not be compared case by case, {ends}: {self._comparison.reason}"
            )
        now = f"run now, {self._comparison.after.label} shows {self._comparison.reason}"
        if self._comparison.verdict == "better":
            now = f"run now, {self._comparison.after.label} is {self._comparison.reason}"
        elsewhere = "the model, the data, the dependencies or uncommitted changes"
        return f"The cause is not in these commits: {now}. Look at {elsewhere}."

    def document(self) -> dict[str, Any]:
        found = self._found
        costs = [result.summary.cost for result in self._results.values() if result.summary.outcomes.total]
        return {
            "format": FORMAT,
            "search": self._bisection.id,
            "outcome": self.outcome,
            "reason": self.reason,
            "commit": self._commits[found.position] if found else None,
            "probability": found.probability if found else None,
            "changed_files": self._changed_files(found.position) if found else None,
            "candidates": [self._candidate_document(one) for one in self._candidates],
            "good": self._commits[0],
            "bad": self._commits[-1],
            "comparison": comparison_document(self._comparison),
            "cases": [signal.case for signal in self._bisection.signals],
            "commits": [self._commit_document(position) for position in self._results],
            "skipped": [{"commit": self._commits[at], "reason": why} for at, why in self._skipped.items()],
            "traces": {side: self._example_document(example) for side, example in self._examples.items()},
            "trials": {"ends": self._trials(of_ends=True), "search": self._trials(of_ends=False)},
            "cost": round(sum(filter(None, costs)), 12) if costs and None not in costs else None,
            "warnings": self._warnings,
        }

    def lines(self, *, verbose: bool) -> Iterator[Text | str]:
        ends, between = count(self._trials(of_ends=True), "trial"), self._trials(of_ends=False)
        size = f"  {count(self._last, 'commit')}, {ends} at the ends and {between:,} between them"
        suite = self._results[0].summary.run.suite
        yield Text.assemble(plain(suite, "bold"), plain(size), plain(f"  search {self._bisection.id}", "dim"))
        word = plain("FOUND", "bold green") if self.outcome == "found" else plain("UNDECIDED", "bold yellow")
        yield from sections(
            self._evidence_lines() if self._bisection.signals else (),
            self._found_lines(self._found.position, verbose)
            if self._found
            else self._candidate_lines(verbose),
            *(self._example_lines(side, one, verbose) for side, one in self._examples.items() if one),
            map(warning_line, self._warnings),
            [Text.assemble(word, "  ", plain(self.reason))],
        )

    @property
    def _is_no_worse(self) -> bool:
        return self._comparison.verdict in ("better", "no_clear_difference")

    @property
    def _unmade_checks(self) -> list[str]:
        """Return the checks that the ends skipped. Held-out cases never have an output to compare with."""
        tallies = self._results[self._last].summary.visible
        return [name for tally in tallies for name in tally.case.skipped_checks]

    @property
    def _found(self) -> Candidate | None:
        return self._candidates[0] if self.outcome == "found" else None

    @property
    def _skipped(self) -> dict[int, str]:
        return {position: redact(why) for position, why in sorted(self._bisection.skipped.items())}

    @property
    def _warnings(self) -> list[str]:
        ends = (self._results[position].summary.run for position in (0, self._last))
        warnings = [warning for run in ends for warning in run.warnings]
        left_out = [
            tally.case.id for tally in self._results[self._last].summary.visible if tally.case.quarantine
        ]
        if left_out and not self._bisection.signals:
            fix = "take a case out of `gate.quarantine` to search for its fall"
            warnings.append(f"quarantined cases were not compared ({clip(', '.join(left_out), 100)}); {fix}")
        return list(dict.fromkeys(map(redact, warnings)))

    def _trials(self, *, of_ends: bool) -> int:
        chosen = (result for at, result in self._results.items() if (at in (0, self._last)) == of_ends)
        return sum(result.summary.outcomes.total for result in chosen)

    def _changed_files(self, position: int) -> list[str]:
        repository, commit = self._bisection.repository, self._commits[position]
        return repository.changed_files(f"{commit}^", commit)

    def _counts(self, position: int) -> tuple[int, int]:
        counts = [one.count(self._bisection.trials_at(position, one)) for one in self._bisection.signals]
        return sum(passes for passes, _ in counts), sum(trials for _, trials in counts)

    @cached_property
    def _examples(self) -> dict[str, Example | None]:
        """Return the nearest trial that passed before the fall, and the nearest that failed after it."""
        if not self._candidates or self.outcome == "stopped":
            return {"good": None, "bad": None}
        signal = self._bisection.signals[0]
        before = [at for at in reversed(self._results) if at < self._candidates[0].position]
        after = [at for at in self._results if at >= self._candidates[-1].position]
        return {"good": self._example(signal, before, True), "bad": self._example(signal, after, False)}

    def _example(self, signal: Signal, positions: list[int], passed: bool) -> Example | None:
        examples = (Example(at, trial) for at in positions for trial in self._bisection.trials_at(at, signal))
        return next((one for one in examples if signal.passed(one.trial) is passed), None)

    def _candidate_document(self, candidate: Candidate) -> dict[str, Any]:
        commit = self._bisection.repository.commit(self._commits[candidate.position])
        about = {"subject": commit.subject, "author": commit.author, "date": commit.date}
        return {
            "commit": commit.hash,
            "probability": candidate.probability,
            **about,
            "merge": len(commit.parents) > 1,
        }

    def _commit_document(self, position: int) -> dict[str, Any]:
        passed, trials = self._counts(position)
        run = self._bisection.runs[position].id
        return {"commit": self._commits[position], "run": run, "passed": passed, "trials": trials}

    def _example_document(self, example: Example | None) -> dict[str, Any] | None:
        if example is None:
            return None
        trial = trial_document(self._results[example.position], example.trial)
        return {"commit": self._commits[example.position], **trial}

    def _evidence_lines(self) -> Iterator[Text]:
        yield labelled("Fell", plain(", ".join(map(_name_of, self._bisection.signals))))
        for position in sorted(self._results.keys() | self._skipped.keys()):
            commit = self._bisection.repository.commit(self._commits[position])
            if position in self._skipped:
                yield plain(f"  {commit.hash[:8]}  skipped  {clip(self._skipped[position], 100)}", "dim")
            else:
                passes = "{}/{}".format(*self._counts(position))
                yield plain(f"  {commit.hash[:8]}  {passes:>7}  {clip(commit.subject, 72)}")

    def _found_lines(self, position: int, verbose: bool) -> Iterator[Text]:
        commit, files = (
            self._bisection.repository.commit(self._commits[position]),
            self._changed_files(position),
        )
        yield labelled("Commit", plain(commit.hash, "bold"))
        yield labelled("", plain(commit.subject))
        yield labelled("", plain(f"{commit.author}, {commit.date[:10]}", "dim"))
        shown = files if verbose else files[:_ROWS]
        more = f", and {len(files) - len(shown):,} more" if len(files) > len(shown) else ""
        yield labelled("Changed", plain(", ".join(shown) + more if files else "no file"))
        if len(commit.parents) > 1 and (base := self._bisection.repository.merge_base(*commit.parents[:2])):
            flags = f"--good {base[:12]} --bad {commit.parents[1][:12]}"
            yield labelled("Merge", plain(f"to search the branch that it merged, run again with {flags}"))

    def _candidate_lines(self, verbose: bool) -> Iterator[Text]:
        likeliest = sorted(self._candidates, key=lambda one: -one.probability)[: None if verbose else _ROWS]
        if likeliest:
            yield plain("Candidates", "bold")
        for position, probability in sorted(likeliest):
            commit = self._bisection.repository.commit(self._commits[position])
            yield plain(f"  {commit.hash[:8]}  {_chance(probability):>7}  {clip(commit.subject, 72)}")
        if rest := len(self._candidates) - len(likeliest):
            yield plain(f"  and {rest:,} more; --verbose lists them all", "dim")

    def _example_lines(self, side: str, example: Example, verbose: bool) -> Iterator[Text]:
        trial, result, width = example.trial, self._results[example.position], 10**9 if verbose else _WIDTH
        case = result.case_of(trial)
        where = f"{self._commits[example.position][:8]}, case {case.id}, trial {trial.index}"
        title = "Before" if side == "good" else "After"
        yield labelled(title, plain(where), plain(f"  run {result.summary.run.id}", "dim"))
        if not any(message["role"] == "user" for message in trial.trace.messages):
            yield entry("input", case.variations[trial.variation], width)
        yield from events(trial.trace, width)
        if trial.trace.output is not None:
            yield entry("output", trial.trace.output, width)
        if trial.reason:
            yield entry("reason", trial.reason, width)


def _name_of(signal: Signal) -> str:
    if signal.check:
        return f"{signal.case} (check {signal.check[0]})"
    return signal.case if signal.score is None else f"{signal.case} (score)"


def _chance(probability: float) -> str:
    """Write a probability rounded down, so that it never reads as a certainty."""
    return f"{min(999, math.floor(probability * 1000)) / 1000:.1%}"
