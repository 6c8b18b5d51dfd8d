"""A trial of a task from `import git`, beside plain pytest on the same tests in the same environment.

Usage: python -m benchmarks.pytest_check TASK_FOLDER...

The trial is timed whole: making the workspace, applying the solution, and the checks. Plain pytest runs in a
fresh copy, as in CI, and then again with the bytecode that it has cached.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from agentgauge.model.environment import IMPORT_PATH
from agentgauge.sandbox.dependencies.building import build_environment
from agentgauge.tasks.native import NativeFormat
from benchmarks.measuring import AGENTGAUGE

TARGET, ROUNDS = 1.2, 3


def plain_pytest(task, copy):
    check = task.checks[0]
    env = {"PATH": os.environ["PATH"], "HOME": str(copy.parent), "LANG": "C.UTF-8"}
    env[IMPORT_PATH] = ":".join(str(copy / path) for path in task.environment.python_path)
    command = [build_environment(task.environment) / "bin/python", "-m", "pytest", "-q", *check.targets(task)]
    started = time.perf_counter()
    output = subprocess.run(command, cwd=copy, env=env, capture_output=True, text=True).stdout
    assert " passed" in output, output
    return time.perf_counter() - started


def trial(task, project):
    command = [AGENTGAUGE, "run", "--agent", "reference", "--suite", task.folder, "--json"]
    (played,) = json.loads(subprocess.run(command, cwd=project, capture_output=True).stdout)["trials"]
    assert played["verdict"] == "pass", played["detail"]
    return played["total_seconds"]


def compare(folder):
    task, rounds = NativeFormat().load(folder), []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as scratch:
            copy = Path(scratch, "copy")
            for layer in (task.fixtures, task.solution / "files", folder / "hidden"):
                shutil.copytree(layer, copy, symlinks=layer == task.fixtures, dirs_exist_ok=True)
            (project := Path(scratch, "project")).mkdir()
            rounds.append((trial(task, project), plain_pytest(task, copy), plain_pytest(task, copy)))
    ours, fresh, cached = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"{task.id}: {len(task.checks[0].named)} tests in {ours:.2f} s; "
        f"{ours / fresh:.2f}× plain pytest ({fresh:.2f} s), "
        f"{ours / cached:.2f}× its second run ({cached:.2f} s)"
    )
    return ours / fresh


if __name__ == "__main__":
    ratios = [compare(Path(name).resolve()) for name in sys.argv[1:]] or sys.exit(__doc__)
    sys.exit(max(ratios) > TARGET)
