"""Large inputs through each command: `python -m benchmarks.wide [CASE ...]`."""

import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import AGENTGAUGE, measure
from benchmarks.workloads import PROCESS, write_project

RUN = ["run", "--agent", "bench"]


def many_tasks(root):
    write_project(root, PROCESS, tasks=2000)
    yield "list, 2,000 tasks", ["list"]
    yield "run, 2,000 distinct tasks", [*RUN, "--concurrency", 8]


def many_rows(root):
    with (root / "rows.csv").open("w") as table:
        print("id,question,expected,category", file=table)
        for n in range(100_000):
            question = f"A shop sells {n} apples on Monday and {2 * n} on Tuesday. How many is that in all?"
            print(f"row-{n},{question},{3 * n},shop-{n % 20}", file=table)
    yield "list, 100,000 rows", ["list", "--suite", "rows.csv"]
    yield "run, 100,000 rows", ["run", "--suite", "rows.csv", "--agent", "reference"]


def big_fixture(root):
    write_project(root, PROCESS)
    (root / "tasks/task-0/fixtures/data.bin").write_bytes(os.urandom(200_000_000))
    yield "run, 8 trials on a fixture of 200 MB", [*RUN, "--repeat", 8]


def long_trace(root):
    write_project(root, PROCESS)
    (root / "agent").mkdir()
    with (root / "agent/trace.jsonl").open("w") as trace:
        for number in range(25_000):
            command = f"grep -n 'value_{number}' src/module_{number % 97}.py | head -20"
            call = {
                "kind": "TOOL_CALL",
                "tool": "shell",
                "call_id": str(number),
                "input": {"command": command},
            }
            result = {
                "kind": "TOOL_RESULT",
                "call_id": str(number),
                "content": f"{number}: a line of code\n" * 8,
            }
            print(json.dumps(call), json.dumps(result), sep="\n", file=trace)
    script = 'cp "$0" trace; printf hello > workspace/out.txt'
    params = {
        "command": "sh",
        "args": ["-c", script, "{project_root}/agent/trace.jsonl"],
        "trace_file": "trace",
    }
    agents = {"agents": {"bench": {"connector": "local_process", "params": params}}}
    (root / "config/agent.yaml").write_text(json.dumps(agents))
    yield "run, a trace of 50,000 steps", RUN
    yield "show, that trial", ["show", "bench", "task-0"]


def big_run(root):
    write_project(root, PROCESS, tasks=800)
    yield "run, 800 tasks × 10", [*RUN, "--repeat", 10, "--concurrency", 8]
    yield "report, that run", ["report", "--results", "results/bench"]
    yield "rescore, that run", ["rescore", "bench"]
    yield "compare, the two", ["compare", *sorted(root.glob("results/bench/runs/*.db"))]
    yield "gate, against it", ["gate", "--agent", "bench", "--baseline", "results/bench", "--concurrency", 8]


def big_audit(root):
    write_project(root, PROCESS, tasks=400)
    for task in root.glob("tasks/*"):
        (task / "solution/files").mkdir(parents=True)
        (task / "solution/files/out.txt").write_text("hello")
    yield "audit, 400 tasks", ["audit"]


def long_history(root):
    results = [{"id": f"task-{number}", "pass": True} for number in range(8)]
    with (root / "history.jsonl").open("w") as history:
        for number in range(100_000):
            line = {"ranAt": f"2026-01-01T00:00:00.{number:06}Z", "passed": 8, "total": 8, "passRate": 1}
            print(json.dumps(line | {"results": results}), file=history)
    yield "trend, 100,000 lines", ["trend", "--history", "history.jsonl"]


CASES = [many_tasks, many_rows, big_fixture, long_trace, big_run, big_audit, long_history]

if __name__ == "__main__":
    for case in CASES:
        if case.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder:
                for title, arguments in case(Path(folder)):
                    print(f"{title:45}{measure([AGENTGAUGE, *arguments], folder, codes=(0, 1))}", flush=True)
