"""Harbor's own validators on the ATIF that is exported, and on the quick tests' tasks."""

import json
import subprocess

import pytest

from tests.connectors.test_atif import atif, export, play
from tests.live.agent_clis import INSTALLS, offline  # noqa: F401
from tests.sandbox.lab import ENGINE_ENV, IMAGE, bare_image
from tests.tasks.test_harbor import TASKS, outcomes, write_awkward_tasks

PYTHON = INSTALLS / "harbor" / "bin" / "python"
VALIDATE = """
import json, sys
from harbor.utils.trajectory_validator import TrajectoryValidator
for name, trajectory in json.load(sys.stdin).items():
    if not TrajectoryValidator().validate(trajectory):
        print(name)
"""
UNTIDY = [
    {"kind": "TOOL_RESULT", "call_id": "of no call", "content": "x", "error": "failed"},
    {"kind": "TOOL_CALL", "input": ["not", "an object"], "mine": 1},
    {
        "kind": "TOOL_CALL",
        "tool": "slow",
        "call_id": "late",
        "usage": {"reasoning_tokens": 1, "output_tokens": 2},
    },
    {"kind": "TOOL_RESULT"},
    {"kind": "PROMPT", "content": "More.", "usage": {"input_tokens": 3}},
    {"kind": "REASONING", "time": 99_999_999_999},
    {"kind": "TOOL_RESULT", "call_id": "late"},
    "not a step",
]


@pytest.mark.skipif(not PYTHON.exists(), reason="needs Harbor: run tests/live/install-agents.sh")
def test_harbor_validates_our_atif(project):
    files = {"atif": [atif(), atif()], "untraced": [""], "untidy": [UNTIDY]}
    play(project, files)
    documents = {task: export(project, task) for task in files} | {"sample": atif(), "invalid": atif([{}])}
    project.write("tasks/broken/task.yaml", "no: such key")
    project.run("--task", "broken", code=3)
    documents["broken"] = export(project, "broken")
    checked = subprocess.run(
        [PYTHON, "-c", VALIDATE], input=json.dumps(documents), env=project.env, capture_output=True, text=True
    )
    assert checked.stdout.split() == ["invalid"], checked.stderr


@pytest.mark.skipif(not PYTHON.exists(), reason="needs Harbor: run tests/live/install-agents.sh")
def test_harbor_itself_validates_the_sample_tasks():
    valid = (
        "import sys; from harbor.models.task.task import Task; print(*map(Task.is_valid_dir, sys.argv[1:]))"
    )
    folders = [*TASKS.iterdir(), TASKS]
    found = subprocess.run(
        [PYTHON, "-c", valid, *folders], capture_output=True, text=True, env={}, check=True
    )
    assert found.stdout.split() == ["True"] * (len(folders) - 1) + ["False"]


@pytest.mark.usefixtures("offline")
def test_harbor_itself_gives_the_same_rewards(project):
    write_awkward_tasks(project)
    for config in project.root.glob("tasks/*/task.toml"):  # Harbor does not make the working folder
        config.write_text(config.read_text().replace(IMAGE, bare_image()))
    limits = '[containers]\ndefault_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]\n'
    project.env |= ENGINE_ENV | {
        "PATH": f"{PYTHON.parent}:/usr/bin:/bin:/usr/sbin",
        "CONTAINERS_CONF": str(project.write("containers.conf", limits)),
        "HARBOR_TELEMETRY": "off",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }
    command = ["harbor", "run", "--path=tasks", "--agent=oracle", "--env=podman", "--n-concurrent=2"]
    command.append("--no-delete")  # or it would remove the image
    ran = subprocess.run(
        command, cwd=project.root, env=project.env, capture_output=True, text=True, check=False
    )
    results = [json.loads(path.read_text()) for path in project.root.glob("jobs/*/*/result.json")]
    assert results and all(result["verifier_result"] for result in results), (ran.stdout, ran.stderr, results)
    theirs = {result["task_name"]: result["verifier_result"]["rewards"]["reward"] for result in results}
    print(theirs)
    assert {task: score for task, (score, _) in outcomes(project.run(agent="reference")).items()} == theirs
