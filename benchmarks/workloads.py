"""The two workloads, in which each trial is of another task, and the API one's loopback model."""

import asyncio
import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path

COMMAND = ["sh", "-c", "printf hello > out.txt"]
LATENCY_SEC = 0.2
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": name,
            "parameters": {"type": "object", "properties": {key: {"type": "string"} for key in keys}},
        },
    }
    for name, keys in (("write_file", ["path", "content"]), ("read_file", ["path"]))
]


@dataclass(frozen=True)
class Workload:
    name: str
    trials: int
    concurrency: int


PROCESS = Workload("process", 2000, 8)
API = Workload("api", 1000, 200)


def prompt(task):
    return f"This is task {task}. Write hello to out.txt, read it back, then say that you are done."


def fixtures(task):
    return {f"file{number}.txt": f"small file {number} of task {task}\n" for number in range(5)}


def fill(workspace, files):
    for name, text in files.items():
        Path(workspace, name).write_text(text)


def use_tool(workspace, name, arguments):
    path = Path(workspace, arguments["path"])
    if name == "read_file":
        return path.read_text()
    path.write_text(arguments["content"])
    return "written"


def passed(workspace):
    return Path(workspace, "out.txt").read_text() == "hello"


def write_project(root, workload, url="", tasks=1):
    """The workload as an agentgauge project with default settings."""
    agent = {"connector": "openai_compatible", "model_id": "bench", "params": {"base_url": url}}
    if workload.name == "process":
        params = {"command": COMMAND[0], "args": COMMAND[1:], "cwd": "{workspace}"}
        agent = {"connector": "local_process", "params": params}
    files = {"config/agent.yaml": json.dumps({"agents": {"bench": agent}})}
    checks = {"checks": [{"type": "file_equals", "path": "out.txt", "value": "hello"}]}
    for number in range(tasks):
        task = {
            "task.yaml": f"title: Task {number}\n",
            "prompt.txt": prompt(number),
            "ground_truth.json": json.dumps(checks),
        }
        task |= {f"fixtures/{name}": text for name, text in fixtures(number).items()}
        files |= {f"tasks/task-{number}/{path}": text for path, text in task.items()}
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)


def write_table(root, url, rows):
    """A project with a table of sums, for the model that answers at once."""
    agent = {"connector": "openai_compatible", "model_id": "instant", "params": {"base_url": url}}
    (root / "config").mkdir()
    (root / "config/agent.yaml").write_text(json.dumps({"agents": {"bench": agent}}))
    sums = (f"What is {row} + {2 * row + 1}?,{3 * row + 1}\n" for row in range(rows))
    (root / "sums.csv").write_text("question,answer\n" + "".join(sums))


def _sum(question):
    total = sum(map(int, re.search(r"(\d+) \+ (\d+)", question).groups()))
    return {"role": "assistant", "content": f"The answer is {total}."}, "stop"


def _message(turn):
    calls = [("write_file", {"path": "out.txt", "content": "hello"}), ("read_file", {"path": "out.txt"})]
    if turn >= len(calls):
        return {"role": "assistant", "content": "Done."}, "stop"
    function = {"name": calls[turn][0], "arguments": json.dumps(calls[turn][1])}
    call = {"index": 0, "id": f"call_{turn}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"


async def _serve():
    from aiohttp import web

    async def complete(request):
        body = await request.json()
        if body["model"] == "instant":
            message, finish = _sum(body["messages"][-1]["content"])
        else:
            await asyncio.sleep(LATENCY_SEC)
            message, finish = _message(sum(sent["role"] == "assistant" for sent in body["messages"]))
        streams = body.get("stream")
        reply = {
            "id": "bench",
            "object": "chat.completion.chunk" if streams else "chat.completion",
            "created": 1,
            "model": body["model"],
            "choices": [{"index": 0, "delta" if streams else "message": message, "finish_reason": finish}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
        }
        if streams:
            return web.Response(
                text=f"data: {json.dumps(reply)}\n\ndata: [DONE]\n\n", content_type="text/event-stream"
            )
        return web.json_response(reply)

    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    print(f"http://127.0.0.1:{runner.addresses[0][1]}/v1", flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(_serve())
