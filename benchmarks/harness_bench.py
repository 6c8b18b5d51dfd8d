"""Compares the outcome of `noop` on Harness-Bench with what each oracle gives when it is called directly.

    unshare -rn sh -c 'ip link set lo up && python benchmarks/harness_bench.py TASKS'

TASKS is the folder of tasks in your own checkout. The direct calls run hooks and oracles unconfined, hence
the network namespace. `--python` names an interpreter that has what the oracles need.
"""

import argparse
import json
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import yaml


def call_directly(folder, sandbox):
    """The steps of the suite's own runner, with an agent that does nothing."""
    keys = yaml.safe_load((folder / "task.yaml").read_text(encoding="utf-8"))
    workspace = sandbox / "workspace"
    for name in ("in", "out"):
        (workspace / name).mkdir(parents=True)
    if (fixtures := folder / keys.get("fixtures_dir", "fixtures")).is_dir():
        shutil.copytree(fixtures, workspace, dirs_exist_ok=True)
    script = folder / keys.get("hooks_module", "hooks.py")
    hooks = runpy.run_path(str(script)) if script.exists() else {}

    def hook(name, *arguments):
        return (hooks[name](*arguments) if name in hooks else None) or {}

    context = {"task": SimpleNamespace(task_dir=folder), "sandbox": sandbox, "workspace": workspace}
    state = hook("prepare_runtime", context)
    try:
        for index in range(len(keys.get("prompt_files", [None]))):
            state |= hook("after_round", context | {"round_index": index}, state, SimpleNamespace(ok=True))
        oracle = runpy.run_path(str(folder / keys.get("oracle_module", "oracle_grade.py")))
        result = oracle["score_workspace"](workspace)
    finally:
        hook("cleanup_runtime", context, state)
    return keys["task_id"], result.get("outcome_score", result.get("score"))


def direct_scores(tasks, python, scratch):
    env = {
        "PATH": f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(scratch),
        "PYTHONDONTWRITEBYTECODE": "1",
        "HARNESSBENCH_PUBLIC_URL_TEMPLATE": "{local_url}",
    }
    for file in sorted(tasks.glob("*/task.yaml")):
        argv = [python, __file__, file.parent, "--directly-in", scratch / "direct" / file.parent.name]
        done = subprocess.run(argv, env=env, capture_output=True, text=True, check=False)
        if done.returncode:
            print(f"{file.parent.name}: the direct call failed: {done.stderr.splitlines()[-1]}")
        else:
            yield json.loads(done.stdout.splitlines()[-1])


def noop_trials(tasks, python, scratch):
    (scratch / "config").mkdir()
    (scratch / "config/app.yaml").write_text(json.dumps({"check_python": python}))
    program = Path(sys.executable).with_name("agentgauge")
    argv = [program, "run", "--agent", "noop", "--suite", tasks, "--concurrency", "1", "--json"]
    report = json.loads(subprocess.run(argv, cwd=scratch, stdout=subprocess.PIPE, check=False).stdout)
    return report["trials"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", type=lambda path: Path(path).resolve())
    parser.add_argument("--python", default=sys.executable, type=os.path.abspath)
    parser.add_argument("--directly-in", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.directly_in:
        print(json.dumps(call_directly(arguments.tasks, arguments.directly_in)))
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        trials = noop_trials(arguments.tasks, arguments.python, Path(scratch))
        direct = dict(direct_scores(arguments.tasks, arguments.python, Path(scratch)))
    same = 0
    for trial in trials:
        ours, theirs = trial["dimensions"]["outcome"]["score"], direct.get(trial["task"])
        if theirs is not None and abs(ours - theirs) < 1e-9 and trial["failure"] in (None, "check_failed"):
            same += 1
        else:
            print(f"{trial['task']}: {ours} against {theirs} ({trial['failure']}: {trial['detail']})")
    rewarded = sum(trial["dimensions"]["outcome"]["score"] > 0 for trial in trials)
    print(f"{len(trials)} tasks; {same} with the same outcome; {rewarded} give credit for doing nothing")
    return int(same != len(trials))


if __name__ == "__main__":
    sys.exit(main())
