"""An agent with no library and no retries: `plain_agent.py DIALECT [stream] [tools] < PROMPT`.

It has one tool, `write`, and prints the model's last words.
"""

import json
import os
import sys
import urllib.request

dialect, stream = sys.argv[1], "stream" in sys.argv[2:]
env = os.environ


def offered():
    schema = {"type": "object", "properties": {"path": {"type": "string"}, "text": {"type": "string"}}}
    tool = {"name": "write", "input_schema" if dialect == "anthropic" else "parameters": schema}
    return {
        "chat": {"type": "function", "function": tool},
        "responses": {"type": "function", **tool},
        "anthropic": tool,
        "gemini": {"functionDeclarations": [tool]},
    }[dialect]


def post(url, headers, body):
    body |= {"tools": [offered()]} if "tools" in sys.argv[2:] else {}
    request = urllib.request.Request(
        url, json.dumps(body).encode(), {"content-type": "application/json", **headers}
    )
    text = urllib.request.urlopen(request).read().decode()
    lines = [line[6:] for line in text.splitlines() if line.startswith("data: {")]
    return list(map(json.loads, lines)) if stream else [json.loads(text)]


def write(path, text):
    with open(path, "w") as file:
        file.write(text)
    return f"wrote {text}"


def chat(history):
    body = {"model": "gpt-4o", "messages": history, "stream": stream}
    events = post(f"{env['OPENAI_BASE_URL']}/chat/completions", BEARER, body)
    text, calls = "", {}
    for choice in (choice for event in events for choice in event["choices"]):
        part = choice.get("delta", choice.get("message"))
        text += part.get("content") or ""
        for place, piece in enumerate(part.get("tool_calls", [])):
            call = calls.setdefault(piece.get("index", place), piece)
            if call is not piece:
                call["function"]["arguments"] += piece["function"]["arguments"]
    history.append({"role": "assistant", "content": text, "tool_calls": list(calls.values())})
    for call in calls.values():
        result = write(**json.loads(call["function"]["arguments"]))
        history.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return None if calls else text


def responses(history):
    body = {"model": "gpt-4o", "input": history, "stream": stream}
    last = post(f"{env['OPENAI_BASE_URL']}/responses", BEARER, body)[-1]
    items = last.get("response", last)["output"]
    calls = [item for item in items if item["type"] == "function_call"]
    history += items
    for call in calls:
        result = write(**json.loads(call["arguments"]))
        history.append({"type": "function_call_output", "call_id": call["call_id"], "output": result})
    return None if calls else items[-1]["content"][0]["text"]


def anthropic(history):
    body = {"model": "claude-sonnet-4-5", "messages": history, "stream": stream}
    events = post(f"{env['ANTHROPIC_BASE_URL']}/v1/messages", {"x-api-key": env["ANTHROPIC_API_KEY"]}, body)
    blocks = [] if stream else events[0]["content"]
    for event in events:
        if event["type"] == "content_block_start":
            blocks.append(event["content_block"])
        elif event["type"] == "content_block_delta":
            (name,) = event["delta"].keys() - {"type"}
            blocks[-1][name] = blocks[-1].get(name, "") + event["delta"][name]
    calls = [block for block in blocks if block["type"] == "tool_use"]
    for call in calls if stream else ():
        call["input"] = json.loads(call.pop("partial_json"))
    results = [{"type": "tool_result", "tool_use_id": c["id"], "content": write(**c["input"])} for c in calls]
    history += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]
    return None if calls else blocks[-1]["text"]


def gemini(history):
    method = "streamGenerateContent?alt=sse&" if stream else "generateContent?"
    url = (
        f"{env['GOOGLE_GEMINI_BASE_URL']}/v1beta/models/gemini-2.5-flash:{method}key={env['GEMINI_API_KEY']}"
    )
    events = post(url, {}, {"contents": history})
    parts = [part for event in events for part in event["candidates"][0]["content"]["parts"]]
    calls = [part["functionCall"] for part in parts if "functionCall" in part]
    results = [{"name": call["name"], "response": {"output": write(**call["args"])}} for call in calls]
    history.append({"role": "model", "parts": parts})
    history.append({"role": "user", "parts": [{"functionResponse": result} for result in results]})
    return None if calls else "".join(part["text"] for part in parts if not part.get("thought"))


BEARER = {"authorization": f"Bearer {env.get('OPENAI_API_KEY')}"}
prompt = sys.stdin.read()
history = [
    {"role": "user", **({"parts": [{"text": prompt}]} if dialect == "gemini" else {"content": prompt})}
]
while (answer := globals()[dialect](history)) is None:
    pass
print(answer)
