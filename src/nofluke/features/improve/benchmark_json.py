"""Writes a skill's two runs as skill-creator's `benchmark.json`, whose viewer needs these exact keys."""

import json
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from nofluke.core.results import RunRecord, TrialRecord
from nofluke.features.improve.report import details_of
from nofluke.files.atomic import atomic_write
from nofluke.store.store import Store
from nofluke.workflows.results import result_of

_DECIMALS = {"pass_rate": 2, "time_seconds": 1, "tokens": 0}  # Decimal places in each delta.


def write_benchmark(target: Path, store: Store, stored: Sequence[RunRecord], skill_path: str) -> None:
    """Write the runs without and with the skill, in that order. Held-out cases are left out."""
    results = [result_of(store, run) for run in stored]
    last = results[-1].summary
    own = details_of(last.run)["evals"]
    # The suite's own cases have no eval id, so they are numbered after the evals.
    spare = count(1 + max((number for number in own.values() if isinstance(number, int)), default=0))
    ids = {t.case.id: own[t.case.id] if t.case.id in own else next(spare) for t in last.visible}
    runs: list[dict[str, Any]] = []
    agents, judges = set(), set()
    for result in reversed(results):
        for trial in result.trials():
            if not (case := result.case_of(trial)).holdout:
                head = {"eval_id": ids[case.id], "eval_name": case.id}
                runs.append(head | {"configuration": result.summary.run.variant} | _run(trial))
                agents.add(trial.trace.model)
                judges |= {one.get("model") for grade in trial.grades for one in grade.judgements}
    without, with_skill = (
        _summary([run["result"] for run in runs if run["configuration"] == result.summary.run.variant])
        for result in results
    )
    sizes = {tally.outcomes.total for result in results for tally in result.summary.visible}
    document = {
        "metadata": {
            "skill_name": details_of(last.run)["name"],
            "skill_path": skill_path,
            "executor_model": ", ".join(sorted(filter(None, agents))) or None,
            "analyzer_model": ", ".join(sorted(filter(None, judges))) or None,
            "timestamp": str(last.run.started).replace("+00:00", "Z"),
            "evals_run": list(ids.values()),
            "runs_per_configuration": sizes.pop() if len(sizes) == 1 else None,
        },
        "runs": runs,
        "run_summary": {
            "with_skill": with_skill,
            "without_skill": without,
            "delta": {name: _delta(without[name], with_skill[name], name) for name in _DECIMALS},
        },
        "notes": [last.reason, *last.warnings],
    }
    with atomic_write(target) as file:
        file.write(json.dumps(document, indent=2) + "\n")


def _run(trial: TrialRecord) -> dict[str, Any]:
    expectations, trace = list(_expectations(trial)), trial.trace
    passed = sum(one["passed"] for one in expectations)
    return {
        "run_number": trial.index + 1,
        "result": {
            "pass_rate": passed / len(expectations) if expectations else 0.0,
            "passed": passed,
            "failed": len(expectations) - passed,
            "total": len(expectations),
            "time_seconds": trace.seconds,
            "tokens": trace.tokens,
            "tool_calls": None if trace.tool_calls is None else len(trace.tool_calls),
            "errors": (trial.status == "error") + sum(bool(call.error) for call in trace.tool_calls or []),
        },
        "expectations": expectations,
        "notes": [f"{trial.status}: {trial.reason}"] if trial.status in ("error", "ungraded") else [],
    }


def _expectations(trial: TrialRecord) -> Iterator[dict[str, Any]]:
    """Yield each item of a judge's checklist, and each other check, as an expectation."""
    for grade in trial.grades:
        items = [item for one in grade.judgements[-1:] for item in one["items"] if "passed" in item]
        for item in items or [{"item": grade.check, "passed": grade.passed, "reason": grade.reason}]:
            yield {"text": item["item"], "passed": bool(item["passed"]), "evidence": item["reason"]}


def _summary(results: list[dict[str, Any]]) -> dict[str, Any]:
    return {name: _spread([one[name] for one in results if one[name] is not None]) for name in _DECIMALS}


def _spread(values: list[float]) -> dict[str, float] | None:
    if not values:
        return None
    deviation = stdev(values) if len(values) > 1 else 0.0
    metrics = {"mean": fmean(values), "stddev": deviation, "min": min(values), "max": max(values)}
    return {name: round(value, 4) for name, value in metrics.items()}


def _delta(before: dict[str, float] | None, after: dict[str, float] | None, name: str) -> str | None:
    return f"{after['mean'] - before['mean']:+.{_DECIMALS[name]}f}" if before and after else None
