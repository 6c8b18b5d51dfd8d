"""Google's Gemini API: `generateContent` and `streamGenerateContent`."""

import re
from itertools import groupby
from typing import Any

from agentgauge.llm.dialects.base import (
    Dialect,
    Draft,
    Message,
    TextBuffer,
    call_step,
    result_step,
    text_steps,
)
from agentgauge.model.trace import Step
from agentgauge.support.loose_json import at, objects, text_of

_PATH = re.compile(r"/(?:models|tunedModels)/(?P<model>[^:]+)(?::|%3[Aa])(?:g|streamG)enerateContent$")
_KNOWN_PARTS = {
    *("text", "thought", "thoughtSignature", "functionCall", "toolCall", "toolResponse", "executableCode"),
    *("codeExecutionResult", "inlineData", "fileData", "partMetadata", "audioTranscription"),
}
_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


def _field(data: Message, name: str) -> Any:
    """A field by its name in snake case. The API takes camel case too, and answers in it."""
    first, *others = name.split("_")
    return data.get(first + "".join(map(str.title, others))) or data.get(name)


class _GeminiDraft(Draft):
    def __init__(self) -> None:
        super().__init__()
        self._started = False
        self._parts: list[tuple[Message, TextBuffer | None]] = []
        self._grounding: dict[str, Any] = {}  # the arguments of Google's own tools, by tool

    def add(self, data: dict[str, Any]) -> None:
        self.note(data.get("responseId"), data.get("modelVersion"), data.get("usageMetadata"))
        if at(data, "promptFeedback.blockReason"):
            self._started, self.finish_reason = True, "SAFETY"
        for candidate in data.get("candidates") or ():
            if not candidate.get("index"):
                self._started = True
                self.finish_reason = candidate.get("finishReason") or self.finish_reason
                for part in objects(candidate, "content.parts"):
                    self._add_part(part)
                self._add_grounding(candidate)
            elif any(map(_action_steps, objects(candidate, "content.parts"))):
                self.unread.add("candidates")

    def _add_grounding(self, candidate: Message) -> None:
        """Unless the request asks for their calls as parts, Google's own tools leave only this trail."""
        if queries := at(candidate, "groundingMetadata.webSearchQueries"):
            self._grounding["google_search"] = {"queries": queries}
        if pages := objects(candidate, "urlContextMetadata.urlMetadata"):
            self._grounding["url_context"] = {"urls": [page.get("retrievedUrl") for page in pages]}
        for chunk in objects(candidate, "groundingMetadata.groundingChunks"):
            for name, tool in (("maps", "google_maps"), ("retrievedContext", "file_search")):
                if name in chunk:
                    self._grounding[tool] = {}

    def _add_part(self, part: Message) -> None:
        if "text" not in part:
            self._parts.append((part, None))
            return
        last, text = self._parts[-1] if self._parts else ({}, None)
        if text is None or bool(last.get("thought")) != bool(part.get("thought")):
            self._parts.append((part, TextBuffer(part["text"])))
        else:
            last.update(part)
            text.add(part["text"])

    def messages(self) -> list[Message] | None:
        parts = [part if text is None else part | {"text": str(text)} for part, text in self._parts]
        called = {_hosted_tool(part["toolCall"]) for part in parts if "toolCall" in part}
        trail = [
            {"toolCall": {"toolType": tool, "args": arguments}}
            for tool, arguments in self._grounding.items()
            if tool not in called
        ]
        return [{"role": "model", "parts": trail + parts}] if self._started else None

    def inspect(self, message: Message) -> None:
        for part in message["parts"]:
            if not _action_steps(part):
                self.unread |= {name for name in part.keys() - _KNOWN_PARTS if part[name]}
            tool = _hosted_tool(part["toolCall"]) if "toolCall" in part else None
            if tool == "google_search":
                self.fees["web_search"] += len(at(part, "toolCall.args.queries") or [None])
            elif tool not in (None, "url_context", "file_search"):
                self.fees[tool] += 1


def _hosted_tool(call: Any) -> str:
    name = _field(call, "tool_type") or _field(call, "tool_name") if isinstance(call, dict) else None
    return text_of(name).lower().removesuffix("_web")


def _action_steps(part: Message) -> list[Step]:
    if call := _field(part, "function_call"):
        return [call_step(at(call, "id"), at(call, "name"), at(call, "args"))]
    if result := _field(part, "function_response"):
        response = at(result, "response")
        is_wrapped = isinstance(response, dict) and list(response) in (["output"], ["result"], ["error"])
        content = next(iter(response.values())) if is_wrapped else response
        return [result_step(at(result, "id"), content, tool=at(result, "name"), failed=at(response, "error"))]
    if call := _field(part, "tool_call"):
        return [call_step(at(call, "id"), _hosted_tool(call), at(call, "args"), hosted=True)]
    if result := _field(part, "tool_response"):
        return [result_step(at(result, "id"), at(result, "response"), tool=_hosted_tool(result))]
    if code := _field(part, "executable_code"):
        return [call_step(at(code, "id"), "code_execution", code, hosted=True)]
    if result := _field(part, "code_execution_result"):
        failed = at(result, "outcome") != "OUTCOME_OK"
        return [result_step(at(result, "id"), at(result, "output"), tool="code_execution", failed=failed)]
    return []


def _part_kind(part: Message) -> str:
    if part.get("text") is None:
        return "action"
    return "thought" if part.get("thought") else "text"


class GoogleDialect(Dialect):
    """The keys and errors that Google's APIs share."""

    def key_headers(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key}

    def error_body(self, status: int, message: str) -> Message:
        return {"error": {"code": status, "message": message, "status": _STATUSES.get(status, "UNKNOWN")}}


class Gemini(GoogleDialect):
    """Its calls and results often have no id, and are then matched by the tool's name, in order."""

    name = "gemini"

    def serves(self, path: str) -> bool:
        return _PATH.search(path) is not None

    def requested_model(self, path: str, body: Message) -> str | None:
        return found["model"] if (found := _PATH.search(path)) else None

    def is_streamed(self, path: str, body: Message) -> bool:
        return path.endswith("streamGenerateContent")

    def draft(self) -> Draft:
        return _GeminiDraft()

    def probe_body(self, model: str) -> Message:
        return {"contents": [{"parts": [{"text": "Say OK."}]}], "generationConfig": {"maxOutputTokens": 16}}

    def messages(self, body: Message) -> list[Message]:
        parts = at(_field(body, "system_instruction"), "parts")
        system = [{"role": "system", "parts": parts}] if parts else []
        contents = body.get("contents")
        return system + ([contents] if isinstance(contents, dict) else objects(body, "contents"))

    def steps(self, message: Message) -> list[Step]:
        role, given, steps = message.get("role"), message.get("parts"), []
        separator = "" if role == "model" else "\n"
        for kind, parts in groupby(
            [given] if isinstance(given, dict) else objects(message, "parts"), _part_kind
        ):
            if kind == "action":
                steps += [step for part in parts for step in _action_steps(part)]
                continue
            text = separator.join(text_of(part["text"]) for part in parts)
            steps += text_steps("model", "", text) if kind == "thought" else text_steps(role, text)
        return steps
