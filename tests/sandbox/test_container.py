"""What is particular to the container sandbox, on a real engine."""

import secrets

import pytest

from agentgauge.model.process import Command, Role
from agentgauge.model.task import Machine, Task
from tests.sandbox.lab import ENGINE_ENV, IMAGE, containers_of, engine, require_image


@pytest.fixture(autouse=True)
def _on_engine(project):
    require_image()
    project.env |= ENGINE_ENV
    project.write("config/app.yaml", {"image": IMAGE, "sandbox": "container"})


def test_builtin_gives_the_same_verdicts_in_every_sandbox(project):
    verdicts = {}
    for kind in ("native", "none", "container"):
        report = project.run("--suite", "builtin", "--sandbox", kind, agent="demo-local")
        verdicts[kind] = {trial["task"]: trial["verdict"] for trial in report["trials"]}
    assert verdicts["native"] == verdicts["none"] == verdicts["container"]
    assert list(verdicts["container"].values()) == ["pass"] * 8
    assert not containers_of(project.root)


def test_a_tasks_dockerfile_is_built_once_and_a_broken_one_is_a_task_error(project):
    label = f"test={secrets.token_hex(8)}"
    dockerfile = f"FROM {IMAGE}\nLABEL {label}\nRUN printf hello > /greeting\n"
    project.task("built", files={"Dockerfile": dockerfile})
    project.task("broken", files={"Dockerfile": f"FROM {IMAGE}\nCOPY no-such-file /\n"})
    project.shell_agent("cp /greeting out.txt")
    try:
        trials = project.run("--repeat", "2", code=3)["trials"]
        assert {(trial["task"], trial["failure"]) for trial in trials} == {
            ("built", None),
            ("broken", "task_error"),
        }
    finally:
        images = engine("images", "--quiet", f"--filter=label={label}").stdout.split()
        engine("rmi", *images)
    assert len(images) == 1


def test_the_agents_files_are_mounted_and_its_interpreter_is_the_images(project):
    project.task()
    project.write("my, agent/main.py", "import words; open('out.txt', 'w').write(words.WORD)")
    project.write("my, agent/words.py", "WORD = 'hello'")
    project.write(".venv/bin/python", "")
    params = {"command": "{project_root}/.venv/bin/python", "args": ["{project_root}/my, agent/main.py"]}
    project.agent("mine", connector="local_process", params=params | {"cwd": "{workspace}"})
    assert project.trial(agent="mine")["verdict"] == "pass"


def test_a_hook_serves_the_agent_with_the_network_off(lab, project):
    served = project.write("tasks/a/page", "from the hook")
    box = lab.box(kind="container", network=False)
    serve = (
        "import socket; server = socket.create_server(('127.0.0.1', 8000)); print(flush=True); "
        f"server.accept()[0].send(open({str(served)!r}, 'rb').read())"
    )
    hook = lab.wait(box.start(Command([box.python, "-c", serve], Role.HOOK, read=[served.parent])))
    assert lab.wait(hook.stdout.readline()) == b"\n"
    fetch = (
        "import socket; print(socket.create_connection(('127.0.0.1', 8000)).recv(99), socket.if_nameindex())"
    )
    assert lab.run(box, ["python", "-c", fetch]).stdout == "b'from the hook' [(1, 'lo')]\n"
    assert lab.run(box, f"cat {served} || touch /usr/bin/python3").exit_code == 1


def test_a_missing_engine_is_a_usage_error(project):
    project.task()
    project.env["AGENTGAUGE_CONTAINER_ENGINE"] = "no-such-engine"
    assert "needs no-such-engine on PATH" in project.cli("run", "--agent", "noop", code=2).stderr


def test_ending_the_agent_of_a_whole_machine_spares_its_services(lab, project):
    (root := project.root / "work/0").mkdir(parents=True)
    task = Task("task", project.root, (), (), machine=Machine())
    box = lab.wait(lab.sandbox("container").open(root, task))
    try:
        agent = lab.wait(
            box.start(Command(["sh", "-c", "sleep 301 & sh -c 'echo; sleep 302; :'; :"], Role.AGENT))
        )
        lab.wait(agent.stdout.readline())
        lab.wait(box.stop(Role.AGENT))
        alive = lab.run(box, "cat /proc/[0-9]*/cmdline", Role.CHECK).stdout
    finally:
        lab.wait(box.close())
    assert ("301" in alive, "302" in alive) == (True, False)
