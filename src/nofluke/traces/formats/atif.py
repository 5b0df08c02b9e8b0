"""The Agent Trajectory Interchange Format (ATIF), as Harbor writes it."""

from typing import Any

from nofluke.core.data import quoted, text_of
from nofluke.core.trace import Trace
from nofluke.traces.blocks import plain_result
from nofluke.traces.calls import BadTranscript, object_at, objects_at, read_call
from nofluke.traces.formats import TraceFormat
from nofluke.traces.messages import text_of_message
from nofluke.traces.metrics import metric_or_none, read_usage
from nofluke.traces.transcript import ToolResult, Transcript

_ROLES = {"system": "system", "user": "user", "agent": "assistant"}
_TOTALS = {
    "input_tokens": "total_prompt_tokens",
    "output_tokens": "total_completion_tokens",
    "cache_read_tokens": "total_cached_tokens",
    "cost": "total_cost_usd",
}


def _read_document(document: Any) -> Trace | None:
    if not isinstance(document, dict) or "messages" in document:
        return None
    has_version = text_of(document.get("schema_version")).startswith("ATIF")
    return _read_trajectory(document) if has_version or {"agent", "steps"} <= document.keys() else None


def _read_trajectory(trajectory: dict[str, Any]) -> Trace:
    """Read a trajectory. Its subagents' tool calls count, but their messages and steps do not."""
    if not (version := text_of(trajectory.get("schema_version") or "ATIF-v1.")).startswith("ATIF-v1."):
        raise BadTranscript(f"this is {quoted(version, 40)}, and only ATIF-v1 is known")
    if rest := trajectory.get("continued_trajectory_ref"):
        raise BadTranscript(f"this ATIF trajectory goes on in {quoted(rest, 60)}, so it has no final answer")
    if not (steps := objects_at(trajectory, "steps")):
        raise BadTranscript("this ATIF trajectory has no steps")
    subagents = {  # The calls of each, until they are added.
        text_of(one.get("trajectory_id") or f"#{number}"): _read_trajectory(one).tool_calls
        for number, one in enumerate(objects_at(trajectory, "subagent_trajectories"))
    }
    transcript, model = Transcript(), object_at(trajectory, "agent").get("model_name")
    embedded, model_calls = set(subagents), 0
    has_all_calls = None not in subagents.values()
    call_ids: set[str | None] = set()
    for step in steps:
        if (role := _ROLES.get(text_of(step.get("source")))) is None:
            raise BadTranscript(f"a step's `source` should be system, user or agent: {quoted(step, 60)}")
        count = metric_or_none("steps", step.get("llm_call_count"), 1)
        if role == "assistant" and count and not step.get("is_copied_context"):
            usage = read_usage(step.get("metrics"), step.get("model_name") or model)
            usage.cost = metric_or_none("cost", object_at(step, "metrics").get("cost_usd"))
            transcript.begin_step(usage)
            model_calls += count
        transcript.add_text(role, text_of_message({"content": step.get("message")}))
        results = objects_at(object_at(step, "observation"), "results")
        _add_calls(transcript, step, results, call_ids)
        for result in results:
            for reference in objects_at(result, "subagent_trajectory_ref"):
                name = text_of(reference.get("trajectory_id"))
                has_all_calls &= name in embedded
                for call in subagents.pop(name, None) or []:
                    transcript.add_call(call)
    for calls in subagents.values():
        for call in calls or []:
            transcript.add_call(call)
    trace = transcript.finished()
    trace.steps = model_calls
    if not has_all_calls:
        trace.tool_calls = None
    for ours, theirs in _TOTALS.items():
        if (total := metric_or_none(ours, object_at(trajectory, "final_metrics").get(theirs))) is not None:
            setattr(trace, ours, total)
    return trace


def _add_calls(
    transcript: Transcript, step: dict[str, Any], results: list[dict[str, Any]], seen: set[str | None]
) -> None:
    calls = [
        read_call({**call, "name": call.get("function_name"), "id": call.get("tool_call_id")})
        for call in objects_at(step, "tool_calls")
    ]
    by_id = {text_of(result["source_call_id"]): result for result in results if result.get("source_call_id")}
    in_order = not by_id and len(results) == len(calls)
    for index, call in enumerate(calls):
        if result := results[index] if in_order else by_id.get(call.id or ""):
            ToolResult(call.id, plain_result(result.get("content"))).apply_to(call)
        if not (step.get("is_copied_context") and call.id in seen):
            transcript.add_call(call)
            seen.add(call.id)


FORMAT = TraceFormat("ATIF", read_document=_read_document)
