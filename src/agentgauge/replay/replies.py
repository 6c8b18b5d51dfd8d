"""Rewrites the text in a recorded reply, in which a stream may have split a word over several events."""

import json
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from agentgauge.llm.sse import EventParser
from agentgauge.support.loose_json import at, map_texts, objects, parsed_or

# The provider signs these, and refuses a conversation in which they were altered.
SIGNED = frozenset({"thinking", "signature", "encrypted_content", "thoughtSignature", "reasoning_details"})
# A reply may repeat the request's settings, and gives its own time.
_NOT_SAID = SIGNED - {"thinking"} | {
    "instructions",
    "tools",
    "metadata",
    "prompt_cache_key",
    "createTime",
    "created_at",
    "model",
}

_Fragment = tuple[Hashable, dict[str, Any], str]  # the text that it is part of, its object and its field


def rewritten(body: bytes, rewrite: Callable[[str], str], spared: frozenset[str] = SIGNED) -> bytes:
    """The reply with every text rewritten, but for `spared` fields. The same bytes where none changes."""
    parser = EventParser()
    events = [] if body.lstrip().startswith((b"{", b"[")) else [*parser.feed(body), *parser.finish()]
    values = [parsed_or(event.data, None) for event in events] or [parsed_or(body, None)]
    # Gemini streams a JSON list unless it is asked for events.
    _join_fragments(objects({"all": values if events else values[0]}, "all"), rewrite, spared)
    changed = [map_texts(value, rewrite, spared) for value in values]
    if changed == values:
        return body
    if not events:
        return json.dumps(changed[0]).encode()
    lines = []
    for event, value in zip(events, changed, strict=True):
        name = "" if event.name == "message" else f"event: {event.name}\n"
        lines.append(f"{name}data: {event.data if value is None else json.dumps(value)}\n\n")
    return "".join(lines).encode()


def texts_in(body: bytes) -> set[str]:
    """All that the model says or does in a reply. A streamed text is among them whole."""
    texts: set[str] = set()

    def note(text: str) -> str:
        texts.add(text)
        return f"{text}."  # only a text that changes is joined

    rewritten(body, note, _NOT_SAID)
    return texts


def _join_fragments(
    events: list[dict[str, Any]], rewrite: Callable[[str], str], spared: frozenset[str]
) -> None:
    """Move each text that is to change into its first fragment."""
    texts: dict[Hashable, list[tuple[dict[str, Any], str]]] = {}
    for text, holder, name in _fragments(events):
        if isinstance(holder.get(name), str) and name not in spared:
            texts.setdefault(text, []).append((holder, name))
    for fragments in texts.values():
        whole = "".join(holder[name] for holder, name in fragments)
        if rewrite(whole) != whole:
            for holder, name in fragments:
                holder[name], whole = whole, ""


def _fragments(events: list[dict[str, Any]]) -> Iterator[_Fragment]:
    calls: dict[str, object] = {}  # some servers give every call the same index, or none
    for event in events:
        place = str([event.get(name) for name in ("index", "output_index", "content_index", "summary_index")])
        if isinstance(delta := event.get("delta"), dict):  # Anthropic
            yield from (((place, name), delta, name) for name in ("text", "partial_json", "thinking"))
        yield (place, str(event.get("type")), str(event.get("item_id"))), event, "delta"  # Responses
        for choice in objects(event, "choices"):
            if isinstance(delta := choice.get("delta"), dict):
                place = str(choice.get("index"))
                yield from (((place, name), delta, name) for name in delta if name != "role")
                for call in objects(delta, "tool_calls"):
                    slot = f"{place} {call.get('index')}"
                    if call.get("id") or at(call, "function.name"):
                        calls[slot] = str(call.get("id") or id(call))
                    if isinstance(function := call.get("function"), dict):
                        yield (slot, calls.get(slot)), function, "arguments"
        for candidate in objects(event, "candidates"):  # Gemini
            for part in objects(candidate, "content.parts"):
                yield (str(candidate.get("index")), bool(part.get("thought"))), part, "text"
