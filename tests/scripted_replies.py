"""A scripted reply in each dialect, both as one JSON body and as the events of a stream."""

import itertools
import json

_numbers = itertools.count(1)


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _as_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _counts(usage):
    """Input, cached, output and reasoning tokens."""
    cached = usage.get("prompt_tokens_details", {}).get("cached_tokens", 0)
    reasoning = usage.get("completion_tokens_details", {}).get("reasoning_tokens", 0)
    return usage["prompt_tokens"], cached, usage["completion_tokens"], reasoning


def chat(say, request):
    message, deltas = {"role": "assistant", "content": say.content}, [{"role": "assistant"}]
    if say.reasoning is not None:
        message["reasoning_content"] = say.reasoning
    for name in ("reasoning_content", "content"):
        deltas += [{name: half} for half in _halves(message[name])] if message.get(name) else []
    for index, (name, arguments) in enumerate(say.calls):
        call, text = {"id": f"call_{next(_numbers)}", "type": "function"}, _as_text(arguments)
        message.setdefault("tool_calls", []).append(call | {"function": {"name": name, "arguments": text}})
        deltas.append({"tool_calls": [call | {"index": index, "function": {"name": name, "arguments": ""}}]})
        deltas += [{"tool_calls": [{"index": index, "function": {"arguments": h}}]} for h in _halves(text)]
    finish = say.finish_reason or ("tool_calls" if say.calls else "stop")
    head = {"id": f"chatcmpl-{next(_numbers)}", "created": 1, "model": request.body.get("model")}
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    chunks.append({"choices": [], "usage": say.usage})
    choice = {"index": 0, "message": message, "finish_reason": finish}
    whole = head | {"object": "chat.completion", "choices": [choice], "usage": say.usage}
    return whole, [*(head | {"object": "chat.completion.chunk"} | chunk for chunk in chunks), "[DONE]"]


def responses(say, request):
    items, events = [], []

    def add(item, empty, *inner):
        item = {"id": f"item_{next(_numbers)}", **item}
        place = {"output_index": len(items)}
        events.append({"type": "response.output_item.added", "item": item | empty, **place})
        events.extend(event | place | {"item_id": item["id"]} for event in inner)
        events.append({"type": "response.output_item.done", "item": item, **place})
        items.append(item)

    def deltas(kind, text, **fields):
        return [{"type": f"response.{kind}.delta", "delta": half, **fields} for half in _halves(text)]

    if say.reasoning:
        part = {"type": "summary_text", "text": say.reasoning}
        add(
            {"type": "reasoning", "summary": [part], "encrypted_content": "sealed"},
            {"summary": []},
            {
                "type": "response.reasoning_summary_part.added",
                "summary_index": 0,
                "part": part | {"text": ""},
            },
            *deltas("reasoning_summary_text", say.reasoning, summary_index=0),
        )
    if say.content:
        part = {"type": "output_text", "text": say.content, "annotations": []}
        add(
            {"type": "message", "role": "assistant", "status": "completed", "content": [part]},
            {"content": [], "status": "in_progress"},
            {"type": "response.content_part.added", "content_index": 0, "part": part | {"text": ""}},
            *deltas("output_text", say.content, content_index=0, logprobs=[]),
        )
    for name, arguments in say.calls:
        call, text = (
            {"call_id": f"call_{next(_numbers)}", "name": name, "status": "completed"},
            _as_text(arguments),
        )
        if isinstance(arguments, FreeText):
            add(
                call | {"type": "custom_tool_call", "input": text},
                {"input": ""},
                *deltas("custom_tool_call_input", text),
            )
        else:
            add(
                call | {"type": "function_call", "arguments": text},
                {"arguments": ""},
                *deltas("function_call_arguments", text),
            )
    head = {
        "id": f"resp_{next(_numbers)}",
        "object": "response",
        "created_at": 1,
        "model": request.body.get("model"),
    }
    head |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "error": None}
    whole = head | {"status": "completed", "output": items}
    if reason := {"length": "max_output_tokens"}.get(say.finish_reason, say.finish_reason):
        whole |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    if say.usage:
        inputs, cached, output, reasoning = _counts(say.usage)
        whole["usage"] = {
            "input_tokens": inputs,
            "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
            "output_tokens": output,
            "output_tokens_details": {"reasoning_tokens": reasoning},
            "total_tokens": inputs + output,
        }
    first = {"type": "response.created", "response": head | {"status": "in_progress", "output": []}}
    events = [first, *events, {"type": f"response.{whole['status']}", "response": whole}]
    return whole, [event | {"sequence_number": number} for number, event in enumerate(events)]


class FreeText(str):
    """The input of a custom tool, in the Responses dialect."""


def anthropic(say, request):
    blocks, events = [], []

    def add(block, empty, *deltas):
        place = {"index": len(blocks)}
        events.append({"type": "content_block_start", "content_block": block | empty, **place})
        events.extend({"type": "content_block_delta", "delta": delta, **place} for delta in deltas)
        events.append({"type": "content_block_stop", **place})
        blocks.append(block)

    if say.reasoning:
        add(
            {"type": "thinking", "thinking": say.reasoning, "signature": "signed"},
            {"thinking": "", "signature": ""},
            *({"type": "thinking_delta", "thinking": half} for half in _halves(say.reasoning)),
            {"type": "signature_delta", "signature": "signed"},
        )
    if say.content:
        deltas = ({"type": "text_delta", "text": half} for half in _halves(say.content))
        add({"type": "text", "text": say.content}, {"text": ""}, *deltas)
    for name, arguments in say.calls:
        deltas = ({"type": "input_json_delta", "partial_json": half} for half in _halves(_as_text(arguments)))
        add(
            {"type": "tool_use", "id": f"toolu_{next(_numbers)}", "name": name, "input": arguments},
            {"input": {}},
            *deltas,
        )
    reason = {"length": "max_tokens", "content_filter": "refusal"}.get(say.finish_reason, say.finish_reason)
    stop = {"stop_reason": reason or ("tool_use" if say.calls else "end_turn"), "stop_sequence": None}
    inputs, cached, output, reasoning = _counts(say.usage) if say.usage else (0, 0, 0, 0)
    read = {
        "input_tokens": inputs - cached,
        "cache_read_input_tokens": cached,
        "cache_creation_input_tokens": 0,
    }
    written = {"output_tokens": output, "output_tokens_details": {"thinking_tokens": reasoning}}
    head = {
        "id": f"msg_{next(_numbers)}",
        "type": "message",
        "role": "assistant",
        "model": request.body.get("model"),
    }
    start = head | {"content": [], "stop_reason": None, "usage": read | {"output_tokens": min(1, output)}}
    return head | stop | {"content": blocks, "usage": read | written}, [
        {"type": "message_start", "message": start},
        *events,
        {"type": "message_delta", "delta": stop, "usage": written},
        {"type": "message_stop"},
    ]


def gemini(say, request):
    texts = [(say.reasoning, {"thought": True}), (say.content, {})]
    calls = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in say.calls]
    head = {"responseId": f"r{next(_numbers)}", "modelVersion": request.path.split("/")[-1].partition(":")[0]}
    finish = {"length": "MAX_TOKENS", "content_filter": "SAFETY"}.get(say.finish_reason, say.finish_reason)

    def chunk(parts, *, last=False):
        candidate = {"index": 0, "content": {"role": "model", "parts": parts}}
        if not last:
            return head | {"candidates": [candidate]}
        inputs, cached, output, reasoning = _counts(say.usage) if say.usage else (0, 0, 0, 0)
        usage = {
            "promptTokenCount": inputs,
            "cachedContentTokenCount": cached,
            "candidatesTokenCount": output - reasoning,
            "thoughtsTokenCount": reasoning,
            "totalTokenCount": inputs + output,
        }
        return head | {"candidates": [candidate | {"finishReason": finish or "STOP"}], "usageMetadata": usage}

    pieces = [{"text": half, **mark} for text, mark in texts if text for half in _halves(text)]
    whole = chunk([{"text": text, **mark} for text, mark in texts if text] + calls, last=True)
    return whole, [*(chunk([piece]) for piece in pieces[:-1]), chunk(pieces[-1:] + calls, last=True)]


RENDERERS = {render.__name__: render for render in (chat, responses, anthropic, gemini)}
