"""One trial in the Agent Trajectory Interchange Format (ATIF), which Harbor and its viewers read."""

import itertools
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from agentgauge.model.trace import Step, StepKind, Usage
from agentgauge.model.trial import Trial
from agentgauge.store.reader import RunFile

Entry = dict[str, Any]
# One ATIF step holds a model's whole turn, whose parts come in this order.
_ORDER = [StepKind.REASONING, StepKind.OUTPUT, StepKind.TOOL_CALL, StepKind.TOOL_RESULT]


def trajectory(run: RunFile, trial: Trial) -> Entry:
    manifest, turns = run.manifest, _Turns()
    for step in _with_answers(run.steps(trial), run.remains(trial).answers):
        turns.add(step)
    # ATIF needs a step, and a trial that broke before its first round has none.
    entries = turns.entries or [{"step_id": 1, "source": "system", "message": trial.detail}]
    totals = {
        name if name == "extra" else f"total_{name}": value
        for name, value in _metrics(trial.usage.agent).items()
    }
    agent = {"name": manifest.agent, "version": manifest.agent_digest[:12], "model_name": manifest.model}
    return {
        "schema_version": "ATIF-v1.8",
        "session_id": manifest.id,
        "trajectory_id": f"{manifest.id}/{trial.task}/{trial.repeat}/{trial.attempt}",
        "agent": _present(agent),
        "steps": entries,
        "final_metrics": {**totals, "total_steps": len(entries)},
        "extra": trial.model_dump(mode="json", include={"task", "repeat", "verdict", "failure", "score"}),
    }


def _with_answers(steps: Iterable[Step], answers: list[str]) -> Iterator[Step]:
    """An answer that came from standard output is in no step."""
    for number, in_round in itertools.groupby(steps, lambda step: step.round):
        answered = False
        for step in in_round:
            answered |= step.kind is StepKind.OUTPUT
            yield step
        if not answered and (answer := "".join(answers[number - 1 : number])):
            yield Step(kind=StepKind.OUTPUT, content=answer, round=number)


def _present(fields: Entry) -> Entry:
    return {name: value for name, value in fields.items() if value is not None and value != {}}


def _metrics(usage: Usage) -> Entry:
    if not usage.tokens and usage.cost_usd is None:
        return {}
    return _present(
        {
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
            "cached_tokens": usage.cached_tokens,
            "cost_usd": usage.cost_usd,
            "extra": usage.model_dump(
                include={"cache_write_tokens", "reasoning_tokens"}, exclude_defaults=True
            ),
        }
    )


def _rest(step: Step, *placed: str) -> Entry:
    """The fields that ATIF has no place for."""
    return step.model_dump(
        mode="json", exclude={"kind", "time", "usage", "round", *placed}, exclude_defaults=True
    )


class _Turns:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._last = StepKind.PROMPT
        self._usage = Usage()
        self._calls = 0
        self._unanswered: dict[str, Entry] = {}

    def add(self, step: Step) -> None:
        if self._starts_turn(step.kind):
            source = "user" if step.kind is StepKind.PROMPT else "agent"
            if getattr(step, "source", None) == "system":
                source = "system"
            elif getattr(step, "source", None) == "history" and getattr(step, "role", None) != "user":
                source = "agent"
            stamp = step.time and datetime.fromtimestamp(step.time, UTC).isoformat()
            head = {"step_id": len(self.entries) + 1, "timestamp": stamp, "source": source, "message": ""}
            self.entries.append(_present(head) | {"extra": {"round": step.round}})
            self._usage = Usage()
        self._last, entry = step.kind, self.entries[-1]
        if step.usage and step.kind is not StepKind.PROMPT:
            self._usage += step.usage
            entry["metrics"] = _metrics(self._usage)
        if step.kind is StepKind.TOOL_CALL:
            self._add_call(step, entry)
        elif step.kind is StepKind.TOOL_RESULT:
            self._add_result(step, entry)
        else:
            field = "reasoning_content" if step.kind is StepKind.REASONING else "message"
            entry[field] = step.content
            entry["extra"] |= _present({field: _rest(step, "content")})

    def _starts_turn(self, kind: StepKind) -> bool:
        if StepKind.PROMPT in (kind, self._last):
            return True
        if kind is self._last:
            return kind in (StepKind.REASONING, StepKind.OUTPUT)
        return _ORDER.index(kind) < _ORDER.index(self._last)

    def _add_call(self, step: Step, entry: Entry) -> None:
        self._calls += 1
        call_id = step.call_id or f"call-{self._calls}"
        self._unanswered[call_id] = entry
        arguments = step.model_dump(mode="json", include={"input"})["input"]
        if not isinstance(arguments, dict):
            arguments = _present({"input": arguments})
        call = {"tool_call_id": call_id, "function_name": step.tool or "", "arguments": arguments}
        extra = _present({"extra": _rest(step, "tool", "call_id", "input")})
        entry.setdefault("tool_calls", []).append(call | extra)

    def _add_result(self, step: Step, entry: Entry) -> None:
        """A result may only name a call of its own step."""
        waiting = (call["tool_call_id"] for call in entry.get("tool_calls", ()))
        call_id = step.call_id or next((name for name in waiting if name in self._unanswered), "")
        caller = self._unanswered.pop(call_id, None)
        result = {
            "source_call_id": call_id if caller else None,
            "content": step.content,
            "extra": _rest(step, "content", *(("tool", "call_id") if caller else ())),
        }
        (caller or entry).setdefault("observation", {"results": []})["results"].append(_present(result))
