"""The live gate is the oracle of the replayed one, over seeded changes to an agent and its config.

The model answers rightly only to the very requests that it saw in the baseline, so any change that reaches
it is a regression. So does the API that its tool calls.
AGENTGAUGE_MUTATIONS sets how many changes are drawn.
"""

import copy
import datetime
import hashlib
import json
import os
import random
import re
import sys
import time

import pytest

import agentgauge
from tests.gateway.lab import KEY
from tests.project import Project
from tests.proxy.outside import Api, as_json, new_id
from tests.scripted_model import Say, ScriptedModel

MUTATIONS = int(os.environ.get("AGENTGAUGE_MUTATIONS", 20))
# It sends what spec.json says, with a new ticket and the present time in its tool's result.
AGENT = r"""
import _socket, json, os, time
spec = json.load(open(os.path.dirname(__file__) + "/spec.json"))
host, _, base = os.environ["OPENAI_BASE_URL"][7:].partition("/")
ids = {"<first>": "tk_" + os.urandom(8).hex(), "<second>": "tk_" + os.urandom(8).hex()}
values = ids | {"<folder>": os.getcwd(), "<now>": time.strftime("%Y-%m-%dT%H:%M:%S")}
values["<today>"] = time.strftime("%Y-%m-%d", time.localtime(time.time() + 86400 * spec["days"]))

def send(host, target, headers, body):
    data = json.dumps(body)
    for name, value in values.items():
        data, target = data.replace(name, value), target.replace(name, value)
    headers = {**headers, "content-length": len(data), "x-request-id": os.urandom(16).hex()}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    connection = _socket.socket()
    connection.connect(("127.0.0.1", int(host.split(":")[1])))
    connection.sendall(f"{target} HTTP/1.0\r\n{head}\r\n{data}".encode())
    return json.loads(b"".join(iter(lambda: connection.recv(65536), b"")).partition(b"\r\n\r\n")[2])

def ask(messages):
    headers = {**spec["headers"], "authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    target = f"POST /{base}/chat/completions?{spec['query']}"
    return send(host, target, headers, {**spec["body"], "messages": messages})["choices"][0]["message"]

first = ask(spec["messages"])
for call in spec.get("calls", ()):
    query = "&".join(f"{name}={value}" for name, value in call["query"].items())
    target = f"{call['method']} {os.environ['API']}{call['path']}?{query}"
    headers = call["headers"] | {"idempotency-key": os.urandom(16).hex()}
    reply = send(os.environ["HTTP_PROXY"][7:], target, headers, call["body"])
    values["<issued>"] = reply["id"]
    spec["result"][call["method"]] = {name: reply.get(str(name)) for name in spec["kept"]}
result = {"role": "tool", "tool_call_id": first["tool_calls"][0]["id"], "content": json.dumps(spec["result"])}
last = ask([*spec["messages"], first, result])
answer, ticket = last["content"].split()
print(answer[spec["cut"] :] if ticket == ids["<first>"] else "another ticket")
"""
SCHEMA = {"type": "object", "properties": {"why": {"type": "string"}, "what": {"enum": ["a", "b"]}}}
CACHED = {
    "type": "text",
    "text": "Today is <today>. Work in <folder>.",
    "cache_control": {"type": "ephemeral"},
}
SPEC = {
    "body": {
        "model": "m",
        "temperature": 0.5,
        "metadata": {"route": "blue"},
        "prompt_cache_key": "shop",
        "tools": [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in "fg"],
    },
    "headers": {"content-type": "application/json", "x-beta": "thinking-2025-05-14", "x-router": "fast"},
    "messages": [{"role": "system", "content": [CACHED]}, {"role": "user", "content": "Order 1234567."}],
    "result": {
        "opened": ["<first>", "<second>"],
        "main": "<first>",
        "at": "<now>",
        "due": "2031-05-06",
        "n": 2,
    },
    "query": "version=1",
    "days": 0,
    "cut": 0,
}
NAMED = {
    "swapped ids": lambda spec: spec["result"].update(main="<second>"),
    "a fixed time": lambda spec: spec["result"].update(at="2020-02-02T02:02:02"),
    "yesterday": lambda spec: spec.update(days=-1),
    "parser": lambda spec: spec.update(cut=1),
    "query": lambda spec: spec.update(query="version=2"),
    "address": lambda spec: spec.update(address="/other/v1"),
}
WITH_TOOLS = {
    "calls": [
        {
            "method": "POST",
            "path": "/tickets",
            "query": {"user_id": "customer-0123456789", "page_token": "p2"},
            "headers": {"x-tenant": "blue", "authorization": "Bearer k"},
            "body": {
                "main": "<first>",
                "also": ["<first>", "<second>"],
                "at": "<now>",
                "sum": {"n": 5, "in": "EUR"},
            },
        },
        {
            "method": "PUT",
            "path": "/tickets/<issued>",
            "query": {"v": 1},
            "headers": {},
            "body": {"of": "<second>"},
        },
    ],
    "kept": ["id", "served", "verdict", "main"],
}
NAMED_FOR_TOOLS = {
    "swapped ids in a body": lambda spec: spec["calls"][0]["body"].update(main="<second>"),
    "its own id for the API's": lambda spec: spec["calls"][1].update(path="/tickets/<second>"),
    "another user": lambda spec: spec["calls"][0]["query"].update(user_id="customer-9876543210"),
    "no key": lambda spec: spec["calls"][0]["headers"].pop("authorization"),
    "less of the result": lambda spec: spec["kept"].remove("served"),
}


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from containers(item)


def mutate(spec, rng, parts):
    """Edit, remove, add or move one entry of one object or list."""
    target = rng.choice([it for part in parts for it in containers(part) if it])
    key = rng.choice(list(target) if isinstance(target, dict) else range(len(target)))
    match rng.choice(["edit", "edit", "remove", "add", "move"]):
        case "edit":
            target[key] = f"{target[key]}7" if isinstance(target[key], str) else 7
        case "remove":
            del target[key]
        case "add":
            target.update(extra="1") if isinstance(target, dict) else target.append(
                copy.deepcopy(target[key])
            )
        case "move" if isinstance(target, dict):
            first = next(iter(target))
            target[first] = target.pop(first)
        case "move":
            target.reverse()


class Lab:
    def __init__(self, project):
        self.project, self.known, self.is_learning = project, set(), True
        self.api, self.sandbox, self.issued = None, "none", set()

    def knows(self, text):
        """This trial's own values do not count."""
        for number, ticket in enumerate(dict.fromkeys(re.findall(r"tk_[0-9a-f]{16}", text))):
            text = text.replace(ticket, f"{'issued' if ticket in self.issued else 'ticket'} {number}")
        today = datetime.date.today()
        text = re.sub(rf"{today}(T\d\d:\d\d:\d\d)?|/[^ ]*/workspace", "own", text)
        digest = hashlib.sha256(re.sub(r"call_\w+", "call", text).encode()).digest()
        if self.is_learning:
            self.known.add(digest)
        return digest in self.known

    def serve(self, request):
        """As the API. Each of its replies has a new id and the time."""
        own = ("x-request-id", "idempotency-key", "content-length", "authorization")
        headers = {name: name in own or value for name, value in request.headers.items()}
        path, _, query = request.path.partition("?")
        sent = [
            request.method,
            path,
            sorted(query.split("&")),
            sorted(headers.items()),
            sorted(request.body.items()),
        ]
        self.issued.add(issued := new_id("tk"))
        reply = {"id": issued, "served": time.strftime("%Y-%m-%dT%H:%M:%S"), "main": request.body.get("main")}
        return as_json(reply | {"verdict": self.knows(json.dumps(sent))})

    def reply(self, request):
        """Only the order of top-level fields and of headers does not count."""
        headers = {k: v for k, v in request.headers.items() if k not in ("x-request-id", "content-length")}
        text = json.dumps([request.path, sorted(headers.items()), sorted(request.body.items())])
        tickets, is_known = re.findall(r"tk_[0-9a-f]{16}", text), self.knows(text)
        if '"role": "tool"' not in text:
            return Say(calls=[("f", {"what": "a" if is_known else "b"})])
        return f"{'right' if is_known else 'wrong'} {tickets[0] if tickets else 'none'}"

    def set(self, spec):
        self.project.write("bot/spec.json", spec)
        address = self.model.origin + spec.get("address", "/v1")
        params = {
            "command": sys.executable,
            "args": ["-S", "{project_root}/bot/agent.py"],
            "cwd": "{workspace}",
        }
        gateway = {"provider": "openai", "base_url": address, "api_key_env": "MOCK_KEY"}
        params["env"] = {"API": self.api.origin} if self.api else {}
        http = self.api and {self.api.host: "record"}
        self.project.agent("bot", connector="local_process", params=params, gateway=gateway, http=http)

    def decide(self, *, replay):
        self.model.requests.clear()
        options = {"project": self.project.root, "baseline": self.baseline, "sandbox": self.sandbox}
        return agentgauge.gate("bot", replay=replay, **options).decision


def recorded_lab(tmp_path_factory, spec, api=None):
    project = Project(tmp_path_factory.mktemp("differential") / "project")
    project.task(checks=[{"type": "answer_equals", "value": "right"}])
    project.write("bot/agent.py", AGENT)
    lab = Lab(project)
    if api:
        lab.api, lab.sandbox, api.script = api, "native", lab.serve
    with ScriptedModel(lab.reply) as lab.model, pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOCK_KEY", KEY)
        lab.set(spec)
        lab.baseline = agentgauge.run("bot", project=project.root, repeat=5, sandbox=lab.sandbox)
        assert lab.baseline.summary.passed == 5
        lab.is_learning = False
        yield lab


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    yield from recorded_lab(tmp_path_factory, SPEC)


@pytest.fixture(scope="module")
def tool_lab(tmp_path_factory):
    with Api(None) as api:
        yield from recorded_lab(tmp_path_factory, SPEC | WITH_TOOLS, api)


def test_an_unchanged_agent_passes_without_a_request(lab):
    lab.set(SPEC)
    assert lab.decide(replay=False) == "pass"
    assert (lab.decide(replay=True), lab.model.requests) == ("pass", [])


@pytest.mark.parametrize("change", [*NAMED, *range(MUTATIONS)])
def test_the_replayed_gate_decides_as_the_live_one(lab, change):
    spec = json.loads(json.dumps(SPEC))
    parts = [spec[part] for part in ("body", "headers", "messages", "result")]
    NAMED[change](spec) if change in NAMED else mutate(spec, random.Random(change), parts)
    lab.set(spec)
    live = lab.decide(replay=False)
    assert live == "regressed" or change not in NAMED
    assert lab.decide(replay=True) == live, spec


def test_unchanged_tools_pass_without_a_request(tool_lab):
    tool_lab.set(SPEC | WITH_TOOLS)
    assert tool_lab.decide(replay=False) == "pass"
    tool_lab.api.requests.clear()
    assert (tool_lab.decide(replay=True), tool_lab.model.requests, tool_lab.api.requests) == ("pass", [], [])


@pytest.mark.parametrize("change", [*NAMED_FOR_TOOLS, *range(MUTATIONS // 5)])
def test_the_replayed_gate_decides_as_the_live_one_about_tools(tool_lab, change):
    spec = json.loads(json.dumps(SPEC | WITH_TOOLS))
    parts = [spec["kept"], *(call[part] for call in spec["calls"] for part in ("query", "headers", "body"))]
    NAMED_FOR_TOOLS[change](spec) if change in NAMED_FOR_TOOLS else mutate(spec, random.Random(change), parts)
    tool_lab.set(spec)
    live = tool_lab.decide(replay=False)
    assert live == "regressed" or change not in NAMED_FOR_TOOLS
    assert tool_lab.decide(replay=True) == live, spec
