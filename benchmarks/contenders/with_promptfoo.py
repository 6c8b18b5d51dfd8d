"""promptfoo at its fastest: a Python provider with workers for processes, a JavaScript one for the API."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from benchmarks.workloads import TOOLS, fixtures, prompt

PYTHON_PROVIDER = """
from benchmarks.contenders.floor import process_trial

def call_api(prompt, options, context):
    return {"output": "hello" if process_trial(context["vars"]["n"]) else ""}
"""
SETTINGS = {
    f"PROMPTFOO_DISABLE_{name}": "1" for name in ("TELEMETRY", "UPDATE", "DEBUG_LOG", "ADAPTIVE_SCHEDULER")
}


def main(workload, trials, concurrency, url):
    Path("provider.py").write_text(PYTHON_PROVIDER)
    provider = {"id": "file://provider.py", "config": {"workers": concurrency}}
    if workload == "api":
        settings = {"url": url, "tools": TOOLS}
        provider = {"id": f"file://{Path(__file__).with_name('promptfoo_provider.cjs')}", "config": settings}
    checks = [{"type": "equals", "value": "hello"}]
    tests = [{"vars": {"n": n, "fixtures": fixtures(n)}, "assert": checks} for n in range(trials)]
    Path("bench.json").write_text(
        json.dumps({"prompts": [prompt("{{n}}")], "providers": [provider], "tests": tests})
    )
    flags = [
        "--no-cache",
        "--no-table",
        "--no-progress-bar",
        "--no-share",
        "--max-concurrency",
        str(concurrency),
    ]
    env = os.environ | SETTINGS | {"PROMPTFOO_PYTHON": sys.executable}
    said = subprocess.run(
        ["promptfoo", "eval", "-c", "bench.json", *flags], env=env, capture_output=True, text=True
    )
    found = re.search(r"([\d,]+) passed", said.stdout)
    print(found[1].replace(",", "") if found else said.stdout + said.stderr)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
