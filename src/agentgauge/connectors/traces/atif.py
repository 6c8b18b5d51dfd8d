"""Reads the Agent Trajectory Interchange Format (ATIF), in which Harbor's agents write their traces."""

from collections.abc import Iterator
from typing import Any

from agentgauge.connectors.traces.steps import step_of
from agentgauge.llm.usage import usage_of
from agentgauge.model.trace import Step, StepKind, Usage
from agentgauge.support.loose_json import at, objects


def is_trajectory(value: Any) -> bool:
    """`schema_version` is optional, so the shape decides."""
    return isinstance(value, dict) and "kind" not in value and isinstance(value.get("steps"), list)


def read(trajectory: dict[str, Any]) -> tuple[list[Step], Usage]:
    """The steps, and the usage that is not on them."""
    steps = list(_steps(trajectory))
    final = trajectory.get("final_metrics")
    totals = {name.removeprefix("total_"): final[name] for name in final} if isinstance(final, dict) else {}
    summed = sum((step.usage for step in steps if step.usage), Usage())
    total = usage_of(_flat(totals), model=summed.model or at(trajectory, "agent.model_name")) or Usage()
    if not total.tokens:
        total = summed.model_copy(update={"cost_usd": total.cost_usd})
    if summed.tokens >= total.tokens and (summed.cost_usd is not None or total.cost_usd is None):
        return steps, Usage()
    # The totals know more than the steps do, and counting both would count twice.
    return [step.model_copy(update={"usage": None}) for step in steps], total


def _flat(data: Any) -> dict[str, Any]:
    """ATIF keeps what it has no field for under `extra`."""
    return {**_extra(data), **data} if isinstance(data, dict) else {}


def _steps(trajectory: dict[str, Any]) -> Iterator[Step]:
    for entry in trajectory["steps"]:
        parts = list(_parts(entry)) if isinstance(entry, dict) and "kind" not in entry else []
        if not parts:
            if "source" not in _flat(entry):
                yield step_of(entry)
            continue
        if not entry.get("is_copied_context"):
            model = entry.get("model_name") or at(trajectory, "agent.model_name")
            metrics = _flat(entry.get("metrics"))
            parts[0]["usage"] = (metrics | {"model": model} if model else metrics) if metrics else None
        yield from (step_of({"time": entry.get("timestamp"), **part}) for part in parts)
    for helper in filter(is_trajectory, objects(trajectory, "subagent_trajectories")):
        for step in _steps(helper):
            # What a subagent is told or says is neither the user's prompt nor the answer.
            speech = step.kind in (StepKind.PROMPT, StepKind.OUTPUT)
            kind = StepKind.REASONING if speech else step.kind
            yield step.model_copy(update={"kind": kind, "subagent": at(helper, "agent.name")})


def _parts(entry: dict[str, Any]) -> Iterator[dict[str, Any]]:
    source = str(entry.get("source")).lower()
    if reasoning := entry.get("reasoning_content"):
        yield {"kind": "REASONING", "content": reasoning}
    calls, message = objects(entry, "tool_calls"), _content(entry.get("message"))
    if message:
        kind = "PROMPT" if source in ("user", "system") else "OUTPUT"
        yield {"kind": kind, "content": message, **({"source": source} if source == "system" else {})}
    elif entry.get("metrics") and not calls and not reasoning:
        yield {"kind": "REASONING"}
    tools = {str(call.get("tool_call_id")): call.get("function_name") for call in calls}
    for call in calls:
        known = {"tool": call.get("function_name"), "call_id": call.get("tool_call_id")}
        yield {**_extra(call), "kind": "TOOL_CALL", "input": call.get("arguments"), **known}
    for result in objects(entry, "observation.results"):
        call_id = result.get("source_call_id")
        known = {"tool": tools.get(str(call_id)) or _extra(result).get("tool"), "call_id": call_id}
        yield {**_extra(result), "kind": "TOOL_RESULT", "content": _content(result.get("content")), **known}


def _extra(data: Any) -> dict[str, Any]:
    extra = at(data, "extra")
    return extra if isinstance(extra, dict) else {}


def _content(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    return "\n".join(
        str(at(part, "text") or f"[{at(part, 'type')}: {at(part, 'source.path')}]") for part in content
    )
