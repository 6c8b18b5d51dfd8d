"""A preset's program in an image that lacks it. tests/live has the real ones."""

import json
import os
import shutil
import sys

import pytest

from agentgauge.sandbox.grants import PACKAGE
from tests.project import needs
from tests.sandbox.lab import ENGINE, ENGINE_ENV, IMAGE, bare_image, containers_of
from tests.scripted_model import Raw, ScriptedModel
from tests.tasks.test_harbor import harbor_task

DONE = json.dumps({"type": "result", "subtype": "success", "result": "Done."})
# Each fetches a word from its endpoint, and writes it to its home folder.
CLIS = {
    "node": f"""#!/usr/bin/env node
if (process.argv[2] == "--help") process.exit();
const itself = require("child_process").execFileSync(process.execPath, ["-p", "'/word'"]).toString().trim();
fetch(process.env.ANTHROPIC_BASE_URL).then(async (reply) => {{
    require("fs").writeFileSync(process.env.HOME + itself, await reply.text());
    console.log({DONE!r});
}});
""",
    "python": f"""#!{sys.executable}
import os, sqlite3, ssl, sys, urllib.request
if sys.argv[1] != "--help":
    word = urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"]).read()
    open(os.path.expanduser("~/word"), "wb").write(word)
    print({DONE!r})
""",
}


@pytest.fixture(autouse=True)
def _on_engine(project):
    project.env |= ENGINE_ENV | {"ANTHROPIC_API_KEY": "dummy-key"}
    project.agent("claude-code", connector="claude-code", gateway=False)
    yield
    assert not (shutil.which(ENGINE) and containers_of(project.root))


def on_path(project, name, text):
    program = project.write(f"../installed/bin/{name}", text)
    program.chmod(0o755)
    project.env["PATH"] = f"{program.parent.resolve()}{os.pathsep}{project.env['PATH']}"


@needs("node")
@pytest.mark.parametrize("language", CLIS)
def test_this_machines_copy_runs_without_its_interpreter_or_a_network(project, language):
    config = f'[environment]\ndocker_image = "{bare_image()}"\nallow_internet = false\n'
    harbor_task(project, config=config, test="cat /root/word > /logs/verifier/reward.txt")
    on_path(project, "claude", CLIS[language])
    with ScriptedModel([Raw([b"1"])]) as model:
        project.env["ANTHROPIC_BASE_URL"] = model.origin
        trials = project.run("--repeat", 2, agent="claude-code")["trials"]
    assert [trial["verdict"] for trial in trials] == ["pass", "pass"], trials[0]["detail"]
    cached = (project.root.parent / "home/.cache/agentgauge/programs").iterdir()
    assert sorted(path.name.partition("-")[0] for path in cached) == ["claude", "python3"]


def logging_engine(project, cases=""):
    """The engine, with a log of its calls. It never pulls."""
    log = project.root.parent / "calls"
    script = (
        f'echo "$*" >> {log}\ncase "$*" in {cases} pull*) exit 125;; esac\nexec {shutil.which(ENGINE)} "$@"'
    )
    on_path(project, "engine", f"#!/bin/sh\n{script}\n")
    project.env["AGENTGAUGE_CONTAINER_ENGINE"] = "engine"
    return log


def test_a_short_image_name_is_docker_hubs_and_a_failed_pull_is_no_fault_of_the_task(project):
    bare_image()
    log = logging_engine(project)
    harbor_task(project, "named", config='[environment]\ndocker_image = "someone/task:1"\n')
    harbor_task(project, "built", config="")
    dockerfile = f"FROM {IMAGE} AS first\nFROM first\nCOPY --from=someone/tools:2 /a /b\n"
    project.write("tasks/built/environment/Dockerfile", dockerfile)
    assert {trial["failure"] for trial in project.run(agent="noop", code=3)["trials"]} == {"infra_error"}
    pulled = {line.split()[-1] for line in log.read_text().splitlines() if line.startswith("pull")}
    hubs = ("", "docker.io/") if ENGINE == "podman" else ("",)
    assert pulled == {f"{hub}someone/{name}" for hub in hubs for name in ("task:1", "tools:2")}


def test_podman_is_asked_only_for_what_it_can_limit_and_share(project):
    bare_image()
    info = "buildahVersion: 1\\n  cgroupControllers:\\n  - memory\\n  - pids\\n  cgroupManager: systemd"
    log = logging_engine(project, f"info) printf '{info}'; exit;;")
    project.write("config/app.yaml", {"image": IMAGE, "sandbox": "container"})
    assert project.trial("--suite", "builtin", "--task", 1, agent="demo-local")["verdict"] == "pass"
    runs = " ".join(line for line in log.read_text().splitlines() if line.startswith("run"))
    assert "--memory=" in runs
    assert "--cpus" not in runs
    sources = [word.split(",")[1] for word in runs.split() if word.startswith("--mount=")]
    assert sources
    assert not [source for source in sources if source.startswith(f"source={PACKAGE}")]
