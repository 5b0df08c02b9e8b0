"""Searches for a better system prompt on the tuning cases, then tests the best once on the held-out ones."""

import itertools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nofluke.analysis.race import why_dropped
from nofluke.analysis.summary import Summary
from nofluke.core.case import Case, conversation_of, variations_of
from nofluke.core.data import clip, count, digest, to_data
from nofluke.core.errors import NoflukeError, Ungraded, placed
from nofluke.core.parts import Workspace
from nofluke.core.plan import Selection
from nofluke.core.results import RunKind, RunRecord, Verdict, user_usage
from nofluke.core.secrets import redact, redact_configured
from nofluke.features.improve.planners import PromptPlanner
from nofluke.features.improve.proposer import ask_for_prompt, failures_of, prompt_in, suite_proposer
from nofluke.features.improve.report import details_of, prompt_diff
from nofluke.features.improve.superiority import ORIGINAL, PROPOSED, gain_could_show
from nofluke.files.atomic import atomic_write
from nofluke.files.text import shown
from nofluke.loading.suites import Source, load_suite
from nofluke.models.model import Model
from nofluke.processes import recovery
from nofluke.reports.exports import check_targets
from nofluke.reports.result import Result
from nofluke.runner.budget import judge_costs
from nofluke.runner.progress import Job
from nofluke.runner.schedule import Watcher
from nofluke.store.store import Store
from nofluke.store.trials import grades_of
from nofluke.workflows.dry_run import estimate
from nofluke.workflows.options import Options
from nofluke.workflows.results import result_of
from nofluke.workflows.run import Group, execute, new_group


@dataclass
class _TriedPrompt:
    """A prompt, and how it did on the tuning cases."""

    prompt: str
    result: Result

    @property
    def rate(self) -> float:
        return self.result.summary.rate.value if self.result.summary.rate else 0.0


class Search:
    """One `nofluke optimize`. Creating it validates everything, but calls nothing."""

    def __init__(
        self, suite: Source, options: Options, *, rounds: int, proposer: Model | None, target: Path | None
    ) -> None:
        self.rounds, self._loaded = rounds, load_suite(suite)
        planner = PromptPlanner(self._loaded, ORIGINAL, None)
        with placed(self._loaded.place()):
            if redact_configured(planner.system) != planner.system:
                problem = "`system` holds a value from the environment, which a new file would give away"
                raise NoflukeError(problem, "write the prompt out in full")
            self._held_out = _held_out_ids(planner)
            self._original, self._options = planner.system, options
            self.first = self._tuning_job(ORIGINAL, None)
            if any(planned.case.holdout for planned in self.first.plan.cases):
                problem = "the `when` of a tuning case names a held-out one, which would sway the search"
                raise NoflukeError(problem, "hold out both, or neither")
            self._options = replace(options, seed=self.first.run.seed)
            self.final = self._final_group(self._original)
            _refuse_too_few_trials(self.final[0])
            self._proposer = proposer or suite_proposer(self.first.plan)
            self._proposer.connect(Workspace(planner.workspace.folder))
        self._target = _free_target(target, planner)
        check_targets(options.out, planner.workspace.data_files)
        self._tried: list[_TriedPrompt] = []
        self._log: list[dict[str, Any]] = []
        self._spent, self._priced = 0.0, True
        self._proposal_cost = self._trial_cost = 0.0
        self.latest: Group = []  # The runs that `nofluke show` would print now.

    def _tuning_job(self, variant: str, system: str | None) -> Job:
        planner = PromptPlanner(self._loaded, variant, system)
        (job,) = new_group([planner], Selection(trials=self._options.trials), self._options)
        job.run.kind = RunKind("tuning", details={"system": system})
        return job

    def _final_group(self, proposed: str) -> Group:
        systems = {ORIGINAL: None, PROPOSED: proposed}
        planners = [PromptPlanner(self._loaded, variant, system) for variant, system in systems.items()]
        selection = Selection(cases=self._held_out, trials=self._options.trials, holdout=True)
        group = new_group(planners, selection, self._options)
        for job, system in zip(group, systems.values(), strict=True):
            job.run.kind = RunKind("prompt", details={"system": system})
        return group

    def estimate(self) -> tuple[int, str]:
        """Return the most agent calls that the search can make, and a sentence that states its limits."""
        tuning, *final = (estimate(job, self._options.store).calls for job in (self.first, *self.final))
        calls, max_cost = tuning * (self.rounds + 1) + sum(final), self._options.max_cost
        cost = f"within ${max_cost:g}" if max_cost else "with no limit on cost"
        return calls, f"At most {count(self.rounds, 'round')} and {count(calls, 'agent call')}, {cost}."

    async def run(self, store: Store, watcher: Watcher, on_round: Callable[[dict[str, Any]], None]) -> None:
        """Search, then test the best prompt and write it if it is better. `on_round` gets each round."""
        self._store, self._watcher, self._on_round = store, watcher, on_round
        await self._try(0, self._original, self.first)
        verdict, why = await self._rounds()
        search: dict[str, Any] = {
            "original": self._original,
            "rounds": self._log,
            "most_rounds": self.rounds,
            "stopped": why,
            "max_cost": self._options.max_cost,
        }
        if self._best is None or self._best is self._tried[0]:
            ending = f"no prompt is recommended, as {why or 'no proposal did better on the tuning cases'}"
            self._store_details(search=search, ending=[verdict, ending], cost=self._cost)
            return
        self.latest = self._final_group(self._best.prompt)
        for job in self.latest:
            details_of(job.run)["search"] = search
        summary = (await self._execute())[-1].summary
        if summary.finished:
            self._store_details(cost=self._cost)
        if summary.verdict == "passed":
            self._store_details(files=self._write(self._best.prompt))

    async def _rounds(self) -> tuple[Verdict, str | None]:
        """Run the rounds. Return the verdict if no prompt leads, and why they stopped early, if they did."""
        for number in range(1, self.rounds + 1):
            best = self._best
            if best is None or not self.latest[0].run.is_over or not self._affords_a_round():
                return "undecided", "--max-cost leaves too little for another round and the held-out test"
            if not failures_of(best.result):
                if best.result.summary.outcomes.ungraded:
                    return "undecided", "every tuning trial that did not pass is ungraded"
                return "failed", "no tuning case fails"
            others = [(one.prompt, one.rate) for one in self._tried if one is not best]
            try:
                prompt, cost, reply = recovery.recall("proposal") or await self._propose(best, others)
            except Ungraded as error:
                return "undecided", redact(f"the proposer gave no answer: {error}")
            self._charge_proposal(cost)
            if not prompt or prompt in [one.prompt.strip() for one in self._tried]:
                why = "a repeat of an earlier prompt" if prompt else "no whole prompt came"
                self._log_round(number, None, why, reply)
            else:
                if self._original.endswith("\n"):  # Test exactly the text that the file will hold.
                    prompt += "\n"
                job = self._tuning_job(f"round-{number}", prompt)
                job.rival = _rival_for(job, best.result.summary)
                await self._try(number, prompt, job, reply)
        if len(self._tried) == 1:
            return "undecided", "no round gave a new prompt that could be tried in full"
        proposals = [one.result.summary for one in self._tried[1:]]
        if any(summary.outcomes.ungraded and not summary.run.was_dropped for summary in proposals):
            return "undecided", None
        return "failed", None

    async def _propose(
        self, best: _TriedPrompt, others: list[tuple[str, float]]
    ) -> tuple[str, float | None, str]:
        """Return a new prompt (empty if the reply held no whole one), its cost, and the raw reply."""
        reply = await ask_for_prompt(self._proposer, best.prompt, best.result, others)
        return recovery.remember("proposal", (prompt_in(reply), reply.cost, clip(reply.raw_text, 100_000)))

    @property
    def _best(self) -> _TriedPrompt | None:
        return self._tried[leader([one.result.summary for one in self._tried])] if self._tried else None

    async def _try(self, number: int, prompt: str, job: Job, reply: str | None = None) -> None:
        """Run a prompt on the tuning cases, and log the round."""
        self.latest = [job]
        (result,) = await self._execute()
        summary = result.summary
        if summary.run.is_over:
            self._tried.append(_TriedPrompt(prompt, result))
        self._log_round(number, summary, _note_on(summary), reply)

    async def _execute(self) -> list[Result]:
        """Run the latest jobs with the money that is left, and add up what they cost."""
        limit = self._options.max_cost
        left = None if limit is None else limit - self._spent
        await execute([self.latest], self._store, replace(self._options, max_cost=left), self._watcher)
        results = [result_of(self._store, job.run) for job in self.latest]
        for summary in (result.summary for result in results):
            judged = [cost for one in grades_of(self._store, summary.run) for cost in judge_costs(one.grades)]
            user = user_usage(summary.tallies)
            spent = summary.known_cost + sum(filter(None, judged)) + (user.known_cost if user else 0)
            self._spent += spent
            self._priced &= summary.cost is not None and None not in judged
            self._trial_cost = max(self._trial_cost, spent / (summary.outcomes.total or 1))
        return results

    @property
    def _cost(self) -> float | None:
        """Return what the agent, the judge and the proposer have cost, or None if that is unknown."""
        return round(self._spent, 12) if self._priced else None

    def _charge_proposal(self, cost: float | None) -> None:
        if cost is None and self._options.max_cost is not None:
            fix = "use a model with a listed price, or the suite's own with `price` set; or drop the flag"
            raise NoflukeError("--max-cost cannot be kept, because the proposer's cost is unknown", fix)
        self._proposal_cost = cost or 0.0
        self._spent += self._proposal_cost
        self._priced &= cost is not None

    def _affords_a_round(self) -> bool:
        """Tell whether `--max-cost` leaves enough for another round and the held-out test."""
        if self._options.max_cost is None:
            return True
        trials = sum(planned.trials for job in (self.first, *self.final) for planned in job.plan.cases)
        return self._spent + self._proposal_cost + self._trial_cost * trials <= self._options.max_cost + 1e-9

    def _log_round(self, number: int, summary: Summary | None, note: str | None, reply: str | None) -> None:
        entry = {
            "round": number,
            "run": summary and summary.run.id,
            "pass_rate": summary.rate.value if summary and summary.rate else None,
            "score": summary and summary.score,
            "note": note,
            "reply": reply,
        }
        self._log.append(entry)
        self._on_round(entry)

    def _store_details(self, **details: Any) -> None:
        """Add details to the latest run in the store, since every report is made from there."""
        run = self.latest[-1].run
        details_of(run).update(details)
        self._store.update_run(run)

    def _write(self, prompt: str) -> list[str]:
        """Write the prompt and its diff to new files, and return their names."""
        numbered = (self._target.with_stem(f"{self._target.stem}-{number}") for number in itertools.count(2))
        target = next(filter(_is_free, itertools.chain([self._target], numbered)))
        for path, text in ((target, prompt), (_diff_of(target), prompt_diff(self._original, prompt))):
            with atomic_write(path) as file:
                file.write(text)
        return [shown(target), shown(_diff_of(target))]


def leader(summaries: Sequence[Summary]) -> int:
    """Return the position of the best run on the tuning cases. A tie goes to the earlier one."""

    def rank(position: int) -> tuple[bool, float, float]:
        summary = summaries[position]
        rate = summary.rate.value if summary.rate else 0
        return _broken_guard(summary) is None, round(rate, 9), round(summary.score or 0, 9)

    return max((at for at, summary in enumerate(summaries) if not summary.run.was_dropped), key=rank)


def _broken_guard(summary: Summary) -> str | None:
    return next((one.reason for one in summary.gate_results if one.verdict == "failed"), None)


def _rival_for(job: Job, best: Summary) -> RunRecord | None:
    """Return the run that a proposal races against, if a lower pass rate would rule the proposal out."""
    has_conditions = any(planned.condition for planned in job.plan.cases)
    return None if has_conditions or _broken_guard(best) else best.run


def _note_on(summary: Summary) -> str | None:
    """Say why a round's prompt cannot be the best, whatever its figures."""
    if summary.run.was_dropped:
        return why_dropped(summary.run)
    return _broken_guard(summary) if summary.finished else "stopped at --max-cost"


def _held_out_ids(planner: PromptPlanner) -> list[str]:
    """Return the ids of the held-out cases. Refuse a suite in which they would not be a fair test."""
    held = [case for case in planner.cases if case.case.holdout]
    tuning = [case for case in planner.cases if not case.case.holdout]
    if not held:
        problem = "no case is held out, so a new prompt could not be tested fairly"
        raise NoflukeError(problem, "add `holdout: 0.3` to the suite, or `holdout: true` to some cases")
    if not tuning:
        raise NoflukeError("every case is held out, so there is none to tune on", "hold out fewer")
    hidden = {key for case in held for key in _input_keys(case.case, planner)}
    for case in tuning:
        if hidden.intersection(_input_keys(case.case, planner)):
            problem = f"case {case.id!r} has the input of a held-out case, which the proposer must not see"
            raise NoflukeError(problem, "hold out both, or remove one", case.place)
    return [case.id for case in held]


def _input_keys(case: Case, planner: PromptPlanner) -> list[str]:
    """Return a fingerprint of each variation's input. `meta` counts only if it can reach the agent."""
    uses_meta = (
        planner.loaded.suite.fixture or planner.user or (planner.agent and "meta" in planner.agent.roots)
    )
    rest = [case.files, case.meta if uses_meta else None]
    return [digest(to_data([conversation_of(one), *rest], lenient=True)) for one in variations_of(case)]


def _refuse_too_few_trials(job: Job) -> None:
    trials = [planned.trials for planned in job.plan.cases if planned.case.holdout]
    if not gain_could_show([(each, each) for each in trials]):
        size = count(sum(trials), "held-out trial")
        problem = f"with {size} for each prompt, no prompt could ever prove better"
        raise NoflukeError(problem, "hold out more cases, or raise --trials")


def _free_target(asked: Path | None, planner: PromptPlanner) -> Path:
    """Return the file to write the prompt to. Refuse one that exists or could not be written."""
    if asked is None:
        stem = planner.loaded.path.name.partition(".")[0] if planner.loaded.path else "suite"
        target = planner.workspace.folder / f"{stem}.prompt.md"
    else:
        target = asked.absolute()
        if not _is_free(target):
            taken = target if os.path.lexists(target) else _diff_of(target)
            raise NoflukeError(f"{shown(taken)} exists, and is never overwritten", "choose another name")
    folder = next(parent for parent in target.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise NoflukeError(f"cannot write {shown(target)}", "pass --to, in a folder that you may write to")
    return target


def _diff_of(target: Path) -> Path:
    return target.with_name(f"{target.name}.diff")


def _is_free(target: Path) -> bool:
    return not os.path.lexists(target) and not os.path.lexists(_diff_of(target))
