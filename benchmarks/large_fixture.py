"""Trials on a fixture of 5,000 files, beside a plain copy loop: `python -m benchmarks.large_fixture`.

The agent edits one file, removes one and adds one. The second line has a check that runs in a copy of the
workspace. Give `--without-namespaces` to see the same where the system has none.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.measuring import AGENTGAUGE, measure
from benchmarks.workloads import PROCESS, passed, write_project

FILES, TRIALS, CONCURRENCY = 5000, 40, 4
SCRIPT = "printf hello > out.txt; echo '# edited' >> src/7/7.py; rm src/8/8.py"
HIDDEN_CHECK = {"type": "command", "run": "sh check.sh", "hidden": "check.sh"}


def copy_loop(fixtures):
    def trial(_):
        with tempfile.TemporaryDirectory() as folder:
            workspace = shutil.copytree(fixtures, f"{folder}/workspace")
            subprocess.run(["sh", "-c", SCRIPT], cwd=workspace, check=True)
            return passed(workspace)

    with ThreadPoolExecutor(CONCURRENCY) as pool:
        assert all(pool.map(trial, range(TRIALS)))


def write_task(root):
    write_project(root, PROCESS, tasks=1)
    params = {"command": "sh", "args": ["-c", SCRIPT], "cwd": "{workspace}"}
    agents = {"agents": {"bench": {"connector": "local_process", "params": params}}}
    (root / "config/agent.yaml").write_text(json.dumps(agents))
    task = root / "tasks/task-0"
    for number in range(FILES):
        file = task / f"fixtures/src/{number % 100}/{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"value = {number}\n" * 100)
    return task


def compare(root, prefix):
    task = write_task(root)
    loop = measure([sys.executable, "-m", __spec__.name, "--loop", task / "fixtures"], root)
    print(f"{'a plain copy loop':34}{loop}", flush=True)
    for title in ("agentgauge", "agentgauge, with a hidden check"):
        run = [AGENTGAUGE, "run", "--repeat", TRIALS, "--concurrency", CONCURRENCY, "--fail-under", 100]
        found = measure([*prefix, *run], root)
        print(
            f"{title:34}{found}  {found.wall / loop.wall:.2f}× ({found.cpu / loop.cpu:.2f}× in CPU)",
            flush=True,
        )
        (task / "check.sh").write_text("test -s out.txt && test -s src/9/9.py")
        (task / "ground_truth.json").write_text(json.dumps({"checks": [HIDDEN_CHECK]}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--without-namespaces", action="store_true")
    parser.add_argument("--loop", help=argparse.SUPPRESS)
    chosen = parser.parse_args()
    if chosen.loop:
        copy_loop(chosen.loop)
    else:
        with tempfile.TemporaryDirectory() as temporary:
            compare(Path(temporary), ["env", "AGENTGAUGE_NAMESPACES=0"] * chosen.without_namespaces)
