"""Agents behind the gateway, and a scripted provider before it."""

import json
import shutil
import sys
import textwrap
from pathlib import Path

from agentgauge.store.reader import RunFile
from tests.scripted_model import Raw, Say, by_turn

KEY = "real-0123456789abcdefghijklmnop"
PROGRAMS = Path(__file__).parent / "programs"
PROVIDER_OF = {"chat": "openai", "responses": "openai", "anthropic": "anthropic", "gemini": "gemini"}
WRITES = Say(reasoning="Hm.", calls=[("write", {"path": "out.txt", "text": "hello"})])
SOLVES = by_turn(WRITES, "Done.")
_PRELUDE = """\
import http.client, json, os, sys, time, urllib.parse
URL, KEY = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"]), os.environ["OPENAI_API_KEY"]

def send(body=b"", path="/chat/completions", key=KEY, method="POST", base=URL.path, **headers):
    connection = http.client.HTTPConnection(URL.netloc)
    body = body if isinstance(body, bytes) else json.dumps(body)
    connection.request(method, base + path, body, {"authorization": f"Bearer {key}", **headers})
    return connection.getresponse()

def ask(text="Hi.", model="gpt-4o", **more):
    return send({"model": model, "messages": [{"role": "user", "content": text}], **more})

def solve():
    open("out.txt", "w").write("hello")

"""


def use(project, model):
    for name in ("OPENAI", "ANTHROPIC", "GEMINI"):
        address = model.url if name == "OPENAI" else model.origin
        project.env |= {f"{name}_API_KEY": KEY, f"{name}_BASE_URL": address}


def _agent(project, args, params, entry):
    name = entry.pop("name", "sh")
    params = {"command": sys.executable, "args": ["-S", *args], "cwd": "{workspace}", **(params or {})}
    project.agent(name, connector="local_process", params={"stdin": "{prompt}", **params}, **entry)


def plain_agent(project, dialect="chat", *flags, params=None, **entry):
    shutil.copy(PROGRAMS / "plain_agent.py", project.write("bot/agent.py", ""))
    args = ["{project_root}/bot/agent.py", dialect, *flags]
    _agent(project, args, params, {"gateway": PROVIDER_OF[dialect], **entry})


def script_agent(project, code, params=None, **entry):
    """An agent of a few lines of Python, which may use `send`, `ask` and `solve`."""
    project.write("bot/agent.py", _PRELUDE + textwrap.dedent(code))
    _agent(project, ["{project_root}/bot/agent.py"], params, {"gateway": "openai", **entry})


def stored(project, agent="sh"):
    """The latest run."""
    return RunFile(
        max((project.root / "results" / agent).rglob("*.db"), key=lambda path: path.stat().st_mtime)
    )


def traces(project, agent="sh"):
    """Each trial of the latest run, with its steps."""
    with stored(project, agent) as run:
        return [(trial, list(run.steps(trial))) for trial in run.trials()]


def outline(steps):
    return [(step.kind.value, step.input if step.kind == "TOOL_CALL" else step.content) for step in steps[1:]]


def as_json(reply, status=200):
    return Raw([json.dumps(reply).encode()], "application/json", status=status)
