"""A model's reply, in the same terms whatever its dialect."""

from dataclasses import dataclass
from typing import Any

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.trace import Step, StepKind, Usage

_CUT_OFF = Failure.LIMIT, Reason("the reply was cut off by a cap on tokens")
_FILTERED = Failure.AGENT_ERROR, Reason("the provider's content filter ended the reply")
_BAD_CALL = Failure.AGENT_ERROR, Reason("the model wrote a call or reply that its provider could not read")
_UNFINISHED = {
    **dict.fromkeys(
        ("length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"),
        _CUT_OFF,
    ),
    "incomplete": (Failure.LIMIT, Reason("the provider marked the reply as incomplete")),
    **dict.fromkeys(
        ("content_filter", "refusal", "sensitive", "safety", "recitation", "blocklist", "spii"), _FILTERED
    ),
    **dict.fromkeys(("prohibited_content", "language", "image_safety"), _FILTERED),
    "pause_turn": (Failure.LIMIT, Reason("the provider paused the model's turn")),
    "schema_enforcement_failed": _BAD_CALL,
    "too_many_tool_calls": (Failure.LIMIT, Reason("the provider stopped the model for too many tool calls")),
    **dict.fromkeys(
        ("function_call_filter", "malformed_function_call", "unexpected_tool_call", "malformed_response"),
        _BAD_CALL,
    ),
}


@dataclass(frozen=True, slots=True)
class Reply:
    steps: list[Step]  # the last one carries the usage
    messages: list[dict[str, Any]]  # in its dialect, as a reply that is not streamed holds them
    finish_reason: str | None  # in the provider's own words
    usage: Usage | None  # None where the endpoint reports none
    model: str | None  # as the endpoint names it, often with a date
    id: str | None
    clipped: bool  # whether a text in it was too long to keep whole
    unread: tuple[str, ...] = ()  # the kinds of its parts that are not understood, and may be calls
    replayed: bool = False  # whether it came from a recording, and so was not paid for again

    @property
    def billed(self) -> Usage:
        """Its usage for a total, which a reply that reports none makes incomplete."""
        return self.usage or Usage(incomplete=True, unpriced=Reason("a reply has no usage"))

    @property
    def content(self) -> str:
        """The last thing that the model said."""
        return next((step.content for step in reversed(self.steps) if step.kind is StepKind.OUTPUT), "")

    @property
    def reasoning(self) -> str:
        return "\n".join(step.content for step in self.steps if step.kind is StepKind.REASONING)

    @property
    def tool_calls(self) -> list[Step]:
        """The calls that await a result, which those that the provider ran itself do not."""
        calls = (step for step in self.steps if step.kind is StepKind.TOOL_CALL)
        return [call for call in calls if not (call.model_extra or {}).get("hosted")]

    @property
    def unfinished(self) -> TrialError | None:
        """Why this is neither a final answer nor calls to act on, if it is not."""
        if self.clipped:
            return TrialError(Failure.LIMIT, Reason("the reply is too long to keep"))
        # Gemini's chat layer writes "function_call_filter: MALFORMED_FUNCTION_CALL".
        cause = _UNFINISHED.get((self.finish_reason or "").partition(":")[0].lower())
        return TrialError(*cause) if cause else None
