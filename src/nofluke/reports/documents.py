"""Write runs and trials as JSON. Keys may be added but never renamed, and an unknown value is null."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from nofluke.analysis.race import race_of
from nofluke.analysis.rates import PassRate, rate_of
from nofluke.analysis.summary import Summary, worst
from nofluke.core.results import StatusCounts, Tally, TrialRecord
from nofluke.core.score import CheckResult
from nofluke.core.trace import trace_to_data
from nofluke.reports.result import Result
from nofluke.reports.users import user_document

FORMAT = 1


def runs_document(summaries: Sequence[Summary]) -> dict[str, Any]:
    document = joined([run_document(summary) for summary in summaries])
    if joint := summaries[-1].rules.joint_report(summaries):
        document |= {"verdict": summaries[-1].verdict, "reason": summaries[-1].reason, **joint.json_keys}
    if race := race_of(summaries):
        from nofluke.reports.race import race_keys

        document |= race_keys(race)
    return document


def joined(documents: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the only document, or one that holds them all under the worst of their verdicts."""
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
    tags, checks = summary.by_tag.items(), summary.checks.items()
    document = {
        "format": FORMAT,
        **headline(summary),
        "pass_at_k": _by_k(summary.pass_at_k),
        "pass_all_k": _by_k(summary.pass_all_k),
        "failure_rate_bound": summary.failure_bound,
        "gates": [{"verdict": gate.verdict, "reason": gate.reason} for gate in summary.gate_results],
        "tags": {tag: {"cases": len(cases), "pass_rate": _rate(rate_of(cases))} for tag, cases in tags},
        "checks": {name: {"pass_rate": rate.pass_rate, "mean": rate.mean} for name, rate in checks},
        "cases": [_case(tally) for tally in summary.visible],
        "holdout": _held_out(summary),
        "classification": None,
        "user": user_document(summary),
        "replay": None,
        "judge": None,
        "corrected_pass_rate": None,
        "pairwise": None,
        "labels_wanted": summary.judges.waiting if summary.judges else 0,
        "comparison": None,
        "baseline_comparison": None,
        "warnings": summary.warnings,
    }
    if summary.confusion or summary.fields:
        from nofluke.reports.classes import add_classes_and_fields

        add_classes_and_fields(document, summary)
    if summary.replay:
        from nofluke.reports.replay import replay_document

        document["replay"] = replay_document(summary)
    if summary.judges:
        from nofluke.reports.judges import judge_keys

        document |= judge_keys(summary)
    if summary.comparisons:
        from nofluke.reports.comparison_documents import add_comparisons

        add_comparisons(document, summary)
    return document


def headline(summary: Summary) -> dict[str, Any]:
    """Return the keys that describe a run as a whole, which lists of runs show too."""
    run = summary.run
    return {
        "run": run.id,
        "suite": run.suite,
        "verdict": summary.verdict,
        "reason": summary.reason,
        "name": run.name,
        "variant": run.variant,
        "race_place": run.place,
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
        "expected": case.expected,
        "output": trace.output,
        "seconds": trace.seconds,
        "cost": trace.cost,
        "tokens": trace.tokens,
        "input_tokens": trace.input_tokens,
        "output_tokens": trace.output_tokens,
        "tags": case.tags,
        "quarantine": case.quarantine,
        "tool_calls": trace_to_data(trace).get("tool_calls"),
        "scores": [_score(grade) for grade in trial.grades],
        "trace": trace_to_data(trace),
    }


def _by_k(curve: list[float]) -> dict[str, float]:
    return {str(k): round(value, 12) for k, value in enumerate(curve, 1)}


def _held_out(summary: Summary) -> dict[str, Any] | None:
    if (held := summary.held_out) is None:
        return None
    return {
        "cases": held.cases,
        "trials": held.trials,
        "pass_rate": _rate(held.rate),
        "gap": {"value": held.gap, "interval": held.gap_interval and list(held.gap_interval)},
        "looks": summary.run.holdout_look or None,
    }


def _rate(rate: PassRate | None) -> dict[str, Any]:
    value, these, similar = rate or (None, None, None)
    return {"value": value, "these_cases": these and list(these), "similar_cases": similar and list(similar)}


def _score(grade: CheckResult) -> dict[str, Any]:
    result = {"check": grade.check, "passed": grade.passed, "value": grade.value, "reason": grade.reason}
    return result | {"judgements": grade.judgements, "status": grade.status}


def _case(tally: Tally) -> dict[str, Any]:
    case, outcomes = tally.case, tally.outcomes
    document: dict[str, Any] = {
        "id": case.id,
        "trials": outcomes.total,
        **asdict(outcomes),
        "skipped": case.skipped,
        "state": tally.state,
        "score": tally.sums["score"].total / outcomes.total if tally.sums["score"].known else None,
        "expected": case.expected,
        "tags": case.tags,
        "kind": case.kind,
        "holdout": case.holdout,
        "quarantine": case.quarantine,
        "recovered": tally.has_recovered,
    }
    if len(case.variations) > 1:
        counts = (tally.by_variation.get(index, StatusCounts()) for index in range(len(case.variations)))
        document["variations"] = [
            {"input": variation, "trials": trials.total, "passed": trials.passed}
            for variation, trials in zip(case.variations, counts, strict=True)
        ]
    return document
