"""Results as JSON. Keys may be added, never renamed, and an unknown figure is null."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from nofluke.analysis.summary import Rate, Summary, has_recovered, rate_of, state_of, worst
from nofluke.core.results import StatusCounts, Tally, TrialRecord
from nofluke.core.trace import trace_to_data
from nofluke.reports.checks import run_checks_document
from nofluke.reports.comparisons import comparison_document
from nofluke.reports.judges import judge_keys
from nofluke.reports.result import Result

FORMAT = 1


def runs_document(summaries: Sequence[Summary]) -> dict[str, Any]:
    document = joined([run_document(summary) for summary in summaries])
    if joint := summaries[-1].rules.joint_report(summaries):
        document |= {"verdict": summaries[-1].verdict, "reason": summaries[-1].reason, **joint.json_keys}
    return document


def joined(documents: list[dict[str, Any]]) -> dict[str, Any]:
    if len(documents) == 1:
        return documents[0]
    verdict = worst([document["verdict"] for document in documents])
    deciding = next(document for document in documents if document["verdict"] == verdict)
    return {
        "format": FORMAT,
        "verdict": verdict,
        "reason": f"{deciding['variant'] or deciding['suite']}: {deciding['reason']}",
        "runs": documents,
    }


def run_document(summary: Summary) -> dict[str, Any]:
    compared = summary.against_first or summary.against_baseline
    return {
        "format": FORMAT,
        **headline(summary),
        "pass_at_k": _by_k(summary.pass_at_k),
        "pass_all_k": _by_k(summary.pass_all_k),
        "failure_rate_bound": summary.failure_bound,
        "gates": [
            {"verdict": gate_result.verdict, "reason": gate_result.reason}
            for gate_result in summary.gate_results
        ],
        "tags": {
            tag: {"cases": len(of), "pass_rate": _rate(rate_of(of))} for tag, of in summary.by_tag.items()
        },
        "checks": run_checks_document(summary),
        "cases": [_case(tally) for tally in summary.visible],
        "holdout": _held_out(summary),
        **judge_keys(summary),
        "comparison": compared and comparison_document(compared),
        "baseline_comparison": summary.against_baseline and comparison_document(summary.against_baseline),
        "warnings": summary.warnings,
    }


def headline(summary: Summary) -> dict[str, Any]:
    run = summary.run
    return {
        "run": run.id,
        "suite": run.suite,
        "verdict": summary.verdict,
        "reason": summary.reason,
        "name": run.name,
        "variant": run.variant,
        "started": run.started,
        "finished": summary.finished,
        "seed": run.seed if run.started else None,
        "git_commit": run.git_commit,
        "regraded_from": run.regraded_from,
        "trials": {"total": summary.outcomes.total, **asdict(summary.outcomes)},
        "pass_rate": _rate(summary.rate),
        "score": summary.score,
        "cost": summary.cost,
        "tokens": summary.tokens,
        "seconds": {"median": summary.median_seconds, "p95": summary.p95_seconds},
    }


def trial_document(result: Result, trial: TrialRecord) -> dict[str, Any]:
    case, trace = result.case_of(trial), trial.trace
    return {
        "run": result.summary.run.id,
        "suite": result.summary.run.suite,
        "variant": result.summary.run.variant,
        "case": case.id,
        "trial": trial.index,
        "status": trial.status,
        "passed": trial.status == "passed",
        "top_up": trial.index >= (case.fixed or case.trials),
        "score": trial.score,
        "reason": trial.reason,
        "input": case.variations[trial.variation] if case.variations else None,
        "output": trace.output,
        "seconds": trace.seconds,
        "cost": trace.cost,
        "tokens": trace.tokens,
        "input_tokens": trace.input_tokens,
        "output_tokens": trace.output_tokens,
        "tags": case.tags,
        "quarantine": case.quarantine,
        "tool_calls": trace_to_data(trace).get("tool_calls"),
        "scores": [{**grade._asdict(), "status": grade.status} for grade in trial.grades],
        "trace": trace_to_data(trace),
    }


def _by_k(curve: list[float]) -> dict[str, float]:
    return {str(k): round(value, 12) for k, value in enumerate(curve, 1)}


def _held_out(summary: Summary) -> dict[str, Any] | None:
    if (held := summary.held_out) is None:
        return None
    gap = {"value": held.gap, "interval": held.gap_interval and list(held.gap_interval)}
    looks = summary.run.holdout_look or None
    return {
        "cases": held.cases,
        "trials": held.trials,
        "pass_rate": _rate(held.rate),
        "gap": gap,
        "looks": looks,
    }


def _rate(rate: Rate | None) -> dict[str, Any]:
    if rate is None:
        return {"value": None, "these_cases": None, "similar_cases": None}
    return {
        "value": rate.value,
        "these_cases": list(rate.these_cases),
        "similar_cases": list(rate.similar_cases),
    }


def _case(tally: Tally) -> dict[str, Any]:
    case, outcomes = tally.case, tally.outcomes
    document = {
        "id": case.id,
        "trials": outcomes.total,
        **asdict(outcomes),
        "skipped": case.skipped,
        "state": state_of(tally),
        "score": tally.sums["score"].total / outcomes.total if tally.sums["score"].known else None,
        "tags": case.tags,
        "kind": case.kind,
        "holdout": case.holdout,
        "quarantine": case.quarantine,
        "recovered": has_recovered(tally),
    }
    if len(case.variations) > 1:
        worded = [
            (text, tally.by_variation.get(index, StatusCounts()))
            for index, text in enumerate(case.variations)
        ]
        document["variations"] = [
            {"input": text, "trials": of.total, "passed": of.passed} for text, of in worded
        ]
    return document
