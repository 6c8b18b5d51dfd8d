"""The six real CLIs and three frameworks mend a file and run pytest, and are replayed offline elsewhere."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from agentgauge.scoring.judge.rubric import DEFAULT_RUBRIC
from tests.live.agent_clis import PRESETS, offline, point_at, two_round_task  # noqa: F401
from tests.live.dialects import SHELL_TOOLS, SUBMIT, tool_names, two_rounds
from tests.project import REPOSITORY, Project
from tests.scripted_model import Say, ScriptedModel
from tests.scripted_replies import FreeText

pytestmark = pytest.mark.usefixtures("offline")
FRAMEWORKS = {"openai_agents": "codex", "langgraph": "codex", "pydantic_ai": "claude-code"}
CODE = "def add(a, b):\n    return a - b  # {note}\n"
TEST = "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n"
# Each CLI's own tools: the one that reads, the one that edits, and their parameters.
FILE_TOOLS = [
    ("Read", "Edit", "file_path", "old_string", "new_string"),
    ("read_file", "replace", "file_path", "old_string", "new_string"),
    ("read_file", "edit", "file_path", "old_string", "new_string"),
    ("read", "edit", "filePath", "oldString", "newString"),
]


def mends_the_code(request):
    if request.method != "POST" or re.search("(?i)count_?tokens|:generateContent", request.path):
        return two_rounds(request)
    if request.body.get("model") == "judge":
        return json.dumps(
            {"grades": {name: {"reason": "Fine.", "steps": [2], "score": 1} for name in DEFAULT_RUBRIC}}
        )
    said = request.content.decode()
    names = set(tool_names([*request.body.get("tools", ()), *request.body.get("input", ())]))
    if (shell := next((name for name in SHELL_TOOLS if name in names), None)) is None:
        return "A title"

    def run(command):
        if shell == "exec":
            return shell, FreeText(f"text(await tools.exec_command({json.dumps({'cmd': command})}))")
        return shell, {SHELL_TOOLS[shell]: command, "description": "Run it"}

    folder = (re.findall(r"FOLDER=(/[^ ]+) ", said) or [""])[0]
    path = f"{folder}/calc.py"
    look, edit = run(f"cat {path}"), run(f"sed -i 's/a - b/a + b/' {path}")
    for reads, edits, file, old, new in FILE_TOOLS:
        if {reads, edits} <= names:
            reason = {"instruction": "Add."} if edits == "replace" else {}
            look, edit = (reads, {file: path}), (edits, {file: path, old: "a - b", new: "a + b", **reason})
    test = run(
        f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest"
    )  # CLIs remark on a slow command
    moves = [[run('echo "FOLDER=$PWD "; ls -l')], [look, test], [edit], [test]]
    moves += [[run(f"echo {SUBMIT}")]] if SUBMIT in said else []
    done = len(set(re.findall(r"Move (\d)\.", said)))
    return Say(f"Move {done}.", moves[done]) if done < len(moves) else f"Mended {path}."


def set_up(project, agent):
    check = {"type": "file_contains", "path": "calc.py", "value": "a + b"}
    files = {"fixtures/calc.py": CODE.format(note="old"), "fixtures/test_calc.py": TEST}
    project.task(checks=[check], prompt="Make the tests pass.", files=files, timeout_sec=400)
    if agent in FRAMEWORKS:
        shutil.copy(
            Path(__file__).with_name("programs") / "shell_agent.py", project.write("bot/agent.py", "")
        )
        python = str((REPOSITORY / ".cache").resolve() / "frameworks/bin/python")
        params = {"command": python, "args": ["{project_root}/bot/agent.py", agent], "stdin": "{prompt}"}
        provider = "anthropic" if agent == "pydantic_ai" else "openai"
        project.agent(
            agent, connector="local_process", params=params | {"cwd": "{workspace}"}, gateway=provider
        )
    project.write("config/app.yaml", {"confinement": {"read": [sys.prefix, sys.base_prefix]}})


@pytest.mark.parametrize("agent", [*PRESETS, *FRAMEWORKS])
def test_offline_in_another_folder_on_another_day(project, agent):
    set_up(project, agent)
    bare = project.env.copy()
    project.env["TZ"] = "Etc/GMT+12"
    with ScriptedModel(mends_the_code) as model:
        point_at(project, FRAMEWORKS.get(agent, agent), model.origin)
        judge = {"AGENTGAUGE_JUDGE_BASE_URL": model.url, "AGENTGAUGE_JUDGE_MODEL": "judge"}
        project.env |= judge
        assert project.trial("--label", "base", agent=agent)["verdict"] == "pass"
    last = max((request.content.decode() for request in model.requests), key=len)
    assert re.search(r"1 failed in \d.*1 passed in \d", last)

    fork = Project(shutil.move(project.root, project.root.with_name("a-fork_of.it")))
    fork.env = bare | judge | {"TZ": "Etc/GMT-14"}  # 26 hours on, and with no key and no address
    trial = fork.trial("--replay", "base", "--offline", agent=agent, code=None)
    assert (trial["replay"]["divergence"], trial["verdict"]) == (None, "pass"), trial["detail"]
    assert trial["replay"]["replayed_requests"] >= 5
    assert trial["dimensions"]["process"]["score"] == 1

    fork.write("tasks/hello/fixtures/calc.py", CODE.format(note="new"))
    trial = fork.trial("--replay", "base", "--offline", agent=agent, code=3)
    assert trial["failure"] == "diverged"
    assert re.search(r"(?m)^-.*# old.*\n(.*\n)*\+.*# new", trial["replay"]["divergence"]["diff"])


@pytest.mark.parametrize("preset", PRESETS)
def test_two_rounds(project, preset):
    two_round_task(project)
    project.env["TZ"] = "Etc/GMT+12"
    with ScriptedModel(two_rounds) as model:
        point_at(project, preset, model.origin)
        project.trial("--timeout", 400, agent=preset)
    project.env["TZ"] = "Etc/GMT-14"
    trial = project.trial("--timeout", 400, "--replay", preset, "--offline", agent=preset, code=None)
    assert (trial["replay"]["divergence"], trial["verdict"]) == (None, "pass"), trial["detail"]
