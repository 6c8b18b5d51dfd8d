"""The live gate is the oracle of the replayed one, over seeded changes to an agent and its config.

The model answers rightly only to the very requests that it saw in the baseline, so any change that reaches
it is a regression. AGENTGAUGE_MUTATIONS sets how many changes are drawn.
"""

import copy
import datetime
import hashlib
import json
import os
import random
import re
import sys

import pytest

import agentgauge
from tests.gateway.lab import KEY
from tests.project import Project
from tests.scripted_model import Say, ScriptedModel

# It sends what spec.json says, with a new ticket and the present time in its tool's result.
AGENT = r"""
import _socket, json, os, time
spec = json.load(open(os.path.dirname(__file__) + "/spec.json"))
host, _, base = os.environ["OPENAI_BASE_URL"][7:].partition("/")
ids = {"<first>": "tk_" + os.urandom(8).hex(), "<second>": "tk_" + os.urandom(8).hex()}
values = ids | {"<folder>": os.getcwd(), "<now>": time.strftime("%Y-%m-%dT%H:%M:%S")}
values["<today>"] = time.strftime("%Y-%m-%d", time.localtime(time.time() + 86400 * spec["days"]))

def ask(messages):
    data = json.dumps({**spec["body"], "messages": messages})
    for name, value in values.items():
        data = data.replace(name, value)
    headers = {**spec["headers"], "authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    headers |= {"content-length": len(data), "x-request-id": os.urandom(16).hex()}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    connection = _socket.socket()
    connection.connect(("127.0.0.1", int(host.split(":")[1])))
    connection.sendall(f"POST /{base}/chat/completions?{spec['query']} HTTP/1.0\r\n{head}\r\n{data}".encode())
    reply = b"".join(iter(lambda: connection.recv(65536), b"")).partition(b"\r\n\r\n")[2]
    return json.loads(reply)["choices"][0]["message"]

first = ask(spec["messages"])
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


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from containers(item)


def mutate(spec, rng):
    """Edit, remove, add or move one entry of one object or list."""
    target = rng.choice(
        [it for part in ("body", "headers", "messages", "result") for it in containers(spec[part])]
    )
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

    def reply(self, request):
        """Only the order of top-level fields and of headers, and this trial's own values, do not count."""
        headers = {k: v for k, v in request.headers.items() if k not in ("x-request-id", "content-length")}
        text = json.dumps([request.path, sorted(headers.items()), sorted(request.body.items())])
        tickets = list(dict.fromkeys(re.findall(r"tk_[0-9a-f]{16}", text)))
        for number, ticket in enumerate(tickets):
            text = text.replace(ticket, f"ticket {number}")
        today = datetime.date.today()
        text = re.sub(rf"{today}(T\d\d:\d\d:\d\d)?|/[^ ]*/workspace", "own", text)
        digest = hashlib.sha256(re.sub(r"call_\w+", "call", text).encode()).digest()
        if self.is_learning:
            self.known.add(digest)
        if '"role": "tool"' not in text:
            return Say(calls=[("f", {"what": "a" if digest in self.known else "b"})])
        return f"{'right' if digest in self.known else 'wrong'} {tickets[0] if tickets else 'none'}"

    def set(self, spec):
        self.project.write("bot/spec.json", spec)
        address = self.model.origin + spec.get("address", "/v1")
        params = {
            "command": sys.executable,
            "args": ["-S", "{project_root}/bot/agent.py"],
            "cwd": "{workspace}",
        }
        gateway = {"provider": "openai", "base_url": address, "api_key_env": "MOCK_KEY"}
        self.project.agent("bot", connector="local_process", params=params, gateway=gateway)

    def decide(self, *, replay):
        self.model.requests.clear()
        options = {"project": self.project.root, "baseline": self.baseline, "sandbox": "none"}
        return agentgauge.gate("bot", replay=replay, **options).decision


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("differential") / "project")
    project.task(checks=[{"type": "answer_equals", "value": "right"}])
    project.write("bot/agent.py", AGENT)
    lab = Lab(project)
    with ScriptedModel(lab.reply) as lab.model, pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOCK_KEY", KEY)
        lab.set(SPEC)
        lab.baseline = agentgauge.run("bot", project=project.root, repeat=5, sandbox="none")
        assert lab.baseline.summary.passed == 5
        lab.is_learning = False
        yield lab


def test_an_unchanged_agent_passes_without_a_request(lab):
    lab.set(SPEC)
    assert lab.decide(replay=False) == "pass"
    assert (lab.decide(replay=True), lab.model.requests) == ("pass", [])


@pytest.mark.parametrize("change", [*NAMED, *range(int(os.environ.get("AGENTGAUGE_MUTATIONS", 20)))])
def test_the_replayed_gate_decides_as_the_live_one(lab, change):
    spec = json.loads(json.dumps(SPEC))
    NAMED[change](spec) if change in NAMED else mutate(spec, random.Random(change))
    lab.set(spec)
    live = lab.decide(replay=False)
    assert live == "regressed" or change not in NAMED
    assert lab.decide(replay=True) == live, spec
