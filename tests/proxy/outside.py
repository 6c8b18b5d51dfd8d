"""APIs on loopback that stand for the outside, and an agent that calls them."""

import json
import os
import ssl
import sys

from agentgauge.proxy.authority import Authority
from tests.gateway.lab import KEY
from tests.scripted_model import Raw, ScriptedModel
from tests.servers.lab import PARAMS

# What each scripted agent starts with.
PRELUDE = """
import json, os, sys, time, urllib.error, urllib.request, uuid

def call(method, url, body=None, **headers):
    data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    try:
        reply = urllib.request.urlopen(urllib.request.Request(url, data, headers, method=method))
    except urllib.error.HTTPError as error:
        reply = error
    return reply.status, reply.read().decode()

def ask(messages, url=os.environ.get("OPENAI_BASE_URL")):
    key = "Bearer " + os.environ["OPENAI_API_KEY"]
    reply = call("POST", url + "/chat/completions", {"model": "m", "messages": messages}, authorization=key)
    return json.loads(reply[1])["choices"][0]["message"]

API = os.environ.get("API")
"""
_SERVE = """
import http.server

class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        body = json.dumps({"reply": reply()}).encode()
        self.wfile.write(b"HTTP/1.0 200 OK\\r\\ncontent-type: application/json\\r\\n\\r\\n" + body)

http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
SAYS_DONE = {"type": "answer_contains", "value": "done"}


def as_json(value, status=200, **headers):
    return Raw([json.dumps(value).encode()], "application/json", status, headers)


class Api(ScriptedModel):
    """With a `project`, it speaks HTTPS, under an authority that the project's commands trust."""

    def __init__(self, script, project=None):
        super().__init__(script)
        self.host = f"127.0.0.1:{self.server_port}"
        if project:
            authority = Authority()
            context = authority.context_for("127.0.0.1")
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
            self.origin = f"https://{self.host}"
            project.env["REQUESTS_CA_BUNDLE"] = str(project.write("../api-ca.pem", authority.certificate))

    def handle_error(self, *args):
        if not isinstance(sys.exception(), ssl.SSLError):
            super().handle_error(*args)


def python_agent(project, code, http, *, api=None, model=None, env=None, **entry):
    project.write("bot/agent.py", PRELUDE + code)
    env = {**({"API": api.origin} if api else {}), **(env or {})}
    params = {"command": sys.executable, "args": ["{project_root}/bot/agent.py"], "env": env}
    if model:
        project.env["MOCK_KEY"] = KEY
        entry["gateway"] = {"provider": "openai", "base_url": model.url, "api_key_env": "MOCK_KEY"}
    project.agent("sh", connector="local_process", params=params, http=http, **entry)


def python_server(project, code, http, *, api, model=None):
    """`code` defines `reply()`."""
    python_agent(project, code + _SERVE, http, api=api, model=model)
    entry = project.agents["sh"]
    project.agent("sh", **entry | {"connector": "generic_http", "server": entry["params"], "params": PARAMS})


def exchanges(project, task="hello"):
    """The steps of the proxy in the latest run's trial."""
    return [step for step in project.json("show", "results/sh", task)["steps"] if step.get("proxy_action")]


def new_id(prefix):
    return f"{prefix}_{os.urandom(8).hex()}"
