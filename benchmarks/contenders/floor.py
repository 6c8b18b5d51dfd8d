"""The floor: a bare loop that does a workload, and writes one JSON line a trial.

Like each contender, it takes WORKLOAD TRIALS CONCURRENCY URL and prints how many trials passed.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.workloads import COMMAND, TOOLS, fill, fixtures, passed, prompt, use_tool

FROM_FOLDERS = "--folders" in sys.argv


def load(task):
    """Its prompt and fixtures: made up on the spot, or read from the folder that agentgauge is given."""
    if not FROM_FOLDERS:
        return prompt(task), fixtures(task)
    folder = Path(f"tasks/task-{task}")
    json.loads((folder / "ground_truth.json").read_text())
    files = {file.name: file.read_text() for file in (folder / "fixtures").iterdir()}
    return (folder / "prompt.txt").read_text(), files


def process_trial(task):
    with tempfile.TemporaryDirectory() as workspace:
        fill(workspace, load(task)[1])
        subprocess.run(COMMAND, cwd=workspace, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        return passed(workspace)


async def api_trial(session, url, task):
    asked, files = load(task)
    with tempfile.TemporaryDirectory() as workspace:
        fill(workspace, files)
        messages = [{"role": "user", "content": asked}]
        while True:
            body = {"model": "bench", "messages": messages, "tools": TOOLS}
            async with session.post(f"{url}/chat/completions", json=body) as reply:
                messages.append(message := (await reply.json())["choices"][0]["message"])
            if not message.get("tool_calls"):
                return passed(workspace)
            for call in message["tool_calls"]:
                result = use_tool(
                    workspace, call["function"]["name"], json.loads(call["function"]["arguments"])
                )
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


def _process(trials, concurrency, url, record):
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(concurrency) as pool:
        for result in pool.map(process_trial, range(trials)):
            record(result)


def _api(trials, concurrency, url, record):
    import asyncio

    import aiohttp

    async def work(session, remaining):
        for task in remaining:
            record(await api_trial(session, url, task))

    async def main():
        remaining = iter(range(trials))
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            await asyncio.gather(*(work(session, remaining) for _ in range(concurrency)))

    asyncio.run(main())


if __name__ == "__main__":
    results = []
    with open("results.jsonl", "w") as lines:

        def record(result):
            results.append(result)
            print(json.dumps({"trial": len(results), "passed": result}), file=lines, flush=True)

        {"process": _process, "api": _api}[sys.argv[1]](
            int(sys.argv[2]), int(sys.argv[3]), sys.argv[4], record
        )
    print(sum(results))
