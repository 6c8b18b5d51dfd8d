"""A run as OpenTelemetry spans in OTLP/JSON form. Prompts, arguments and results stay out of them."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

from agentgauge.llm.providers import infer_provider
from agentgauge.model.run import Manifest
from agentgauge.model.score import DIMENSIONS, Verdict
from agentgauge.model.trace import Step, StepKind
from agentgauge.model.trial import Trial
from agentgauge.store.reader import RunFile

Span = dict[str, Any]
_INTERNAL, _CLIENT = 1, 3
_OK, _ERROR = 1, 2
_PROVIDER_NAMES = {"gemini": "gcp.gemini", "xai": "x_ai", "mistral": "mistral_ai", "azure": "azure.ai.openai"}


def attributes(values: dict[str, object]) -> list[dict[str, Any]]:
    return [{"key": key, "value": _typed(value)} for key, value in values.items() if value is not None]


def _typed(value: object) -> dict[str, Any]:
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue": str(value)}
    return {"doubleValue": value} if isinstance(value, float) else {"stringValue": str(value)}


def _nanoseconds(seconds: float) -> str:
    return str(round(seconds * 1e6) * 1000)


def run_spans(run: RunFile) -> Iterator[Span]:
    for trial in run.trials():
        yield from _TrialSpans(run.manifest, trial).spans(run.steps(trial))


class _TrialSpans:
    """One trace. Its ids follow from the trial, so a run that is sent twice is not counted twice."""

    def __init__(self, manifest: Manifest, trial: Trial) -> None:
        self._manifest, self._trial = manifest, trial
        self._name = f"{manifest.id}/{trial.task}/{trial.repeat}/{trial.attempt}"
        self._end = trial.started_at + trial.total_seconds

    def _id(self, part: object, length: int) -> str:
        return hashlib.sha256(f"{self._name}/{part}".encode()).hexdigest()[:length]

    def _span(self, number: int, name: str, start: float, end: float, values: dict[str, object]) -> Span:
        # An agent's clock is its own, so its times are held within the trial.
        start = min(max(start, self._trial.started_at), self._end)
        return {
            "traceId": self._id("trace", 32),
            "spanId": self._id(number, 16),
            **({"parentSpanId": self._id(0, 16)} if number else {}),
            "name": name,
            "kind": _INTERNAL,
            "startTimeUnixNano": _nanoseconds(start),
            "endTimeUnixNano": _nanoseconds(min(max(end, start), self._end)),
            "attributes": attributes(values),
        }

    def spans(self, steps: Iterable[Step]) -> Iterator[Span]:
        yield self._task()
        calls: dict[str | None, list[tuple[int, Step]]] = {}
        previous = self._trial.started_at
        for number, step in enumerate(steps, 1):
            if step.usage:
                yield self._chat(-number, step, previous)
            if step.kind is StepKind.TOOL_CALL:
                calls.setdefault(step.call_id, []).append((number, step))
            elif step.kind is StepKind.TOOL_RESULT and calls.get(step.call_id):
                yield self._tool(*calls[step.call_id].pop(), step)
            previous = step.time or previous
        for unanswered in calls.values():
            for number, call in unanswered:
                yield self._tool(number, call, None)

    def _task(self) -> Span:
        trial, manifest = self._trial, self._manifest
        values: dict[str, object] = {
            "task.id": trial.task,
            "pass": trial.verdict is Verdict.PASS,
            "failure.category": trial.failure,
            "eval.run.id": manifest.id,
            "eval.label": manifest.label,
            "eval.repeat": trial.repeat,
            "eval.extra": trial.extra,
            "eval.replayed_requests": trial.replay and trial.replay.replayed_requests,
            "eval.spent_usd": trial.replay and trial.spent_usd,
            "eval.verdict": trial.verdict,
            "eval.score": trial.score,
            **{f"eval.{name}": trial.dimensions[name].score for name in DIMENSIONS},
            "eval.cost_usd": trial.usage.agent.cost_usd,
            "gen_ai.agent.name": manifest.agent,
            "gen_ai.request.model": manifest.model,
        }
        span = self._span(0, "eval.task", trial.started_at, self._end, values)
        if trial.failure is None:
            return span | {"status": {"code": _OK}}
        exception = attributes({"exception.type": trial.failure, "exception.message": trial.detail})
        event = {"name": "exception", "timeUnixNano": _nanoseconds(self._end), "attributes": exception}
        return span | {"status": {"code": _ERROR, "message": trial.cause}, "events": [event]}

    def _chat(self, number: int, step: Step, start: float) -> Span:
        assert step.usage
        own = step.model_extra or {}
        model = own.get("requested_model") or own.get("model") or self._manifest.model
        provider = own.get("provider") or self._manifest.provider or infer_provider(str(model))
        values: dict[str, object] = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": _PROVIDER_NAMES.get(str(provider), provider),
            "gen_ai.request.model": model,
            "gen_ai.response.model": own.get("model"),
            "gen_ai.usage.input_tokens": step.usage.input_tokens,
            "gen_ai.usage.output_tokens": step.usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": step.usage.cached_tokens or None,
            "gen_ai.usage.cache_creation.input_tokens": step.usage.cache_write_tokens or None,
            "gen_ai.usage.reasoning.output_tokens": step.usage.reasoning_tokens or None,
        }
        return self._span(number, f"chat {model or ''}".strip(), start, step.time or start, values) | {
            "kind": _CLIENT
        }

    def _tool(self, number: int, call: Step, result: Step | None) -> Span:
        failed = bool(result and result.error)
        values: dict[str, object] = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": call.tool,
            "gen_ai.tool.call.id": call.call_id,
            "error.type": "tool_error" if failed else None,
        }
        start = call.time or 0.0
        span = self._span(
            number, f"execute_tool {call.tool or ''}".strip(), start, (result or call).time or start, values
        )
        return span | {"status": {"code": _ERROR}} if failed else span
