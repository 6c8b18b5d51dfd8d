"""A scripted model that speaks the Anthropic, Responses, Gemini and chat dialects.

It plays a two-round task: in each round one shell command, then an answer. Every reply reports the same
usage, so a trial's tokens must be that times the number of requests.
"""

import json
from dataclasses import dataclass

from tests.scripted_model import Fault, Raw, Say, sse

INPUT, CACHED, OUTPUT = 100, 30, 10
FIRST, SECOND = "FIRST-REQUEST", "SECOND-REQUEST"
SUBMIT = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
_SHELL_TOOLS = {
    "Bash": "command",
    "bash": "command",
    "run_shell_command": "command",
    "exec_command": "cmd",
    "exec": "cmd",  # Codex's newer models call their tools from JavaScript
}


@dataclass
class Move:
    text: str
    tool: str | None = None
    arguments: dict | None = None


def two_rounds(request):
    if request.method != "POST" or "count_tokens" in request.path or "countTokens" in request.path:
        return Fault(404)
    move = _move(request)
    if "/messages" in request.path:
        return _anthropic(move, request)
    if "/responses" in request.path:
        return _responses(move)
    return _gemini(move, request) if "/models/" in request.path else _chat(move)


def _tool_names(tools):
    for tool in tools or ():
        yield tool.get("function", tool).get("name")
        yield from _tool_names(tool.get("functionDeclarations") or tool.get("tools"))


def _move(request):
    said = request.content.decode()
    word = "two" if SECOND in said else "one"
    if word == "two" and FIRST not in said:
        return Move("I remember nothing of the first round.")
    offered = [*request.body.get("tools", ()), *request.body.get("input", ())]
    tool = next((name for name in _tool_names(offered) if name in _SHELL_TOOLS), None)
    command = f"echo {word} | tee {word}.txt"
    if tool and command not in said:
        return Move("Writing it.", tool, {_SHELL_TOOLS[tool]: command, "description": "Write the file"})
    if tool and SUBMIT in said:
        return Move(f"Finished {word}.", tool, {"command": f"echo {SUBMIT}"})
    return Move(f"Finished {word}.")


def _named_events(*events):
    return Raw([f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events])


def _chat(move):
    usage = {
        "prompt_tokens": INPUT,
        "completion_tokens": OUTPUT,
        "total_tokens": INPUT + OUTPUT,
        "prompt_tokens_details": {"cached_tokens": CACHED},
    }
    return Say(move.text, [(move.tool, move.arguments)] if move.tool else [], usage=usage)


def _anthropic(move, request):
    number = len(request.messages)
    usage = {"input_tokens": INPUT - CACHED, "cache_read_input_tokens": CACHED, "output_tokens": 1}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": request.body["model"]}
    blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": move.text})]
    if move.tool:
        call = {"type": "tool_use", "id": f"toolu_{number}", "name": move.tool, "input": {}}
        blocks.append((call, {"type": "input_json_delta", "partial_json": json.dumps(move.arguments)}))
    events = [{"type": "message_start", "message": message | {"content": [], "usage": usage}}]
    for index, (block, delta) in enumerate(blocks):
        events += [
            {"type": "content_block_start", "index": index, "content_block": block},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    stop = {"stop_reason": "tool_use" if move.tool else "end_turn"}
    ending = {"type": "message_delta", "delta": stop, "usage": {"output_tokens": OUTPUT}}
    return _named_events(*events, ending, {"type": "message_stop"})


def _responses(move):
    name = str(abs(hash(repr(move))))
    text = {"type": "output_text", "text": move.text, "annotations": []}
    items = [{"type": "message", "id": f"msg_{name}", "role": "assistant", "content": [text]}]
    if move.tool:
        call = {"id": f"fc_{name}", "call_id": f"call_{name}", "name": move.tool, "status": "completed"}
        if move.tool == "exec":
            code = f"text(await tools.exec_command({json.dumps({'cmd': move.arguments['cmd']})}))"
            items.append(call | {"type": "custom_tool_call", "input": code})
        else:
            items.append(call | {"type": "function_call", "arguments": json.dumps(move.arguments)})
    usage = {
        "input_tokens": INPUT,
        "input_tokens_details": {"cached_tokens": CACHED},
        "output_tokens": OUTPUT,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": INPUT + OUTPUT,
    }
    response = {"id": f"resp_{name}", "created_at": 0, "model": "scripted"}
    events = [{"type": "response.created", "response": response}]
    for index, item in enumerate(items):
        events.append({"type": "response.output_item.added", "output_index": index, "item": item})
        if item["type"] == "message":
            place = {"item_id": item["id"], "output_index": index, "content_index": 0}
            events.append({"type": "response.output_text.delta", "delta": move.text, **place})
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    return _named_events(*events, {"type": "response.completed", "response": response | {"usage": usage}})


def _gemini(move, request):
    parts = [{"text": move.text[:4]}, {"text": move.text[4:]}]
    if move.tool:
        parts.append({"functionCall": {"name": move.tool, "args": move.arguments}})
    usage = {
        "promptTokenCount": INPUT,
        "cachedContentTokenCount": CACHED,
        "candidatesTokenCount": OUTPUT,
        "totalTokenCount": INPUT + OUTPUT,
    }

    def chunk(parts, **ending):
        return {"candidates": [{"content": {"role": "model", "parts": parts}, **ending}]}

    if "stream" not in request.path:
        # Only the question of which model to use is not streamed.
        choice = {
            "complexity_reasoning": "Easy.",
            "complexity_score": 1,
            "reasoning": "Easy.",
            "model_choice": "flash",
        }
        whole = chunk([{"text": json.dumps(choice)}], finishReason="STOP") | {"usageMetadata": usage}
        return Raw([json.dumps(whole).encode()], "application/json")
    return Raw(sse(chunk(parts[:1]), chunk(parts[1:], finishReason="STOP") | {"usageMetadata": usage}))
