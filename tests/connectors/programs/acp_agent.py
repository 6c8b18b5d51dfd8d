"""An ACP agent that runs each prompt as Python, with these functions to speak through."""

import json
import sys

model = "m/small"


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(name, /, **fields):
    send(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": name, **fields}})


def say(text, name="agent_message_chunk"):
    for character in text:
        update(name, content={"type": "text", "text": character})


def ask(method, **params):
    send(id="q", method=method, params={"sessionId": "s", **params})
    reply = json.loads(input())
    return reply.get("result", reply.get("error"))


def may(path):
    options = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("reject_once", "allow_once")]
    call = {"toolCallId": path, "kind": "edit", "locations": [{"path": path}]}
    return ask("session/request_permission", toolCall=call, options=options)["outcome"]["optionId"]


for line in sys.stdin:
    request = json.loads(line)
    params, reply = request.get("params"), {"result": {}}
    if request["method"] == "initialize":
        reply = {"result": {"protocolVersion": 1, "agentInfo": {"name": sys.argv[1], "version": "1"}}}
    elif request["method"] == "session/new":
        cwd, servers = params["cwd"], params["mcpServers"]
        offers = [{"value": name, "name": name} for name in ("m/small", "m/large")]
        reply = {"result": {"sessionId": "s", "configOptions": [{"id": "model", "options": offers}]}}
    elif request["method"] == "session/set_config_option":
        model = params["value"]
    elif request["method"] == "session/prompt":
        reply = {"result": {"stopReason": "end_turn"}}
        exec(params["prompt"][0]["text"])
    if "id" in request:
        send(id=request["id"], **reply)
