"""A project whose agent is shop_server.py, and the model behind it."""

import json
from pathlib import Path

import psutil

import agentgauge
from tests.scripted_model import Raw, Say

SOURCE = Path(__file__).with_name("shop_server.py").read_text()
SHIPPED = {"type": "answer_contains", "value": "shipped"}
PARAMS = {
    "base_url": "http://127.0.0.1:{port}/chat",
    "request": {"message": "{prompt}"},
    "events": {"answer": "$.reply"},
}
_EMBEDDING = {
    "object": "list",
    "model": "text-embedding-3-small",
    "data": [{"object": "embedding", "index": 0, "embedding": [0.6, 0.8]}],
    "usage": {"prompt_tokens": 5000, "total_tokens": 5000},
}
# At the list prices of text-embedding-3-small and gpt-4o-mini.
INDEX_USD = 5000 * 0.02e-6


def cost(tokens_in, tokens_out):
    return tokens_in * 0.15e-6 + tokens_out * 0.6e-6


def order_in(request):
    """The last word of the prompt."""
    content = next(each for each in reversed(request.messages) if each.get("role") == "user")["content"]
    return (content if isinstance(content, str) else content[0]["text"]).split()[-1]


def shop_model(request):
    """Looks the order up, and repeats the result. An order's number is part of each count of tokens."""
    if request.path.endswith("/embeddings"):
        return Raw([json.dumps(_EMBEDDING).encode()], "application/json")
    order, last = order_in(request), request.messages[-1]
    tokens = 100 + int(order) if order.isdecimal() else 100
    usage = {"prompt_tokens": tokens, "completion_tokens": 10, "total_tokens": tokens + 10}
    if last.get("role") == "user":
        return Say(calls=[("lookup", {"order": order})], usage=usage)
    return Say(last.get("content") or last["output"], usage=usage)


def serve(project, model, *habits, server=None, params=None, **entry):
    project.write("bot/server.py", SOURCE)
    server = {"command": "python3", "args": ["{project_root}/bot/server.py", *habits], **(server or {})}
    entry = {"connector": "generic_http", "gateway": model and {"base_url": model.url}, **entry}
    project.agent("sh", server=server, params=PARAMS | (params or {}), **entry)


def ask(project, *prompts):
    for number, prompt in enumerate(prompts):
        project.task(f"t{number}", [SHIPPED], prompt)


def orders(count):
    return [f"Where is my order {number}" for number in range(count)]


def stored(project):
    """Each trial's last attempt, with its steps and the server's output."""
    with agentgauge.open_run("sh", project=project.root) as run:
        return [(trial, list(run.steps(trial)), run.remains(trial)) for trial in run.trials()]


def copies(project):
    """The copy that served each trial."""
    return [remains.stdout.partition("copy ")[2][:8] for _, _, remains in stored(project)]


def running(project):
    """The processes that work in the project, or run one of its files."""
    root = str(project.root)
    return [
        process
        for process in psutil.process_iter(["cmdline", "cwd", "status"])
        if process.info["status"] != psutil.STATUS_ZOMBIE
        and root in f"{process.info['cwd']} {process.info['cmdline']}"
    ]
