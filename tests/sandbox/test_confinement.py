"""What an agent cannot do, through the installed command."""

import contextlib
import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from agentgauge.sandbox.protections import DESCRIPTIONS, kernel_support
from tests.project import AGENTGAUGE, REPOSITORY
from tests.sandbox.lab import ENGINE_ENV, IMAGE, PROGRAMS, require_image

NOBODY = 65534
IS_ROOT = os.geteuid() == 0


def as_ordinary_user(folder):
    """A command prefix. The interpreter may lie in root's home, so a private mount opens the way to it."""
    if not IS_ROOT:
        return []
    if not all(map(shutil.which, ("unshare", "mount", "setpriv"))):
        pytest.skip("as root, needs the programs unshare, mount and setpriv")
    subprocess.run(["chown", "-R", str(NOBODY), folder], check=True)
    needed = {Path(path).resolve() for path in (sys.prefix, sys.base_prefix, REPOSITORY, folder)}
    needed = [path for path in needed if needed.isdisjoint(path.parents)]
    closed = {next((up for up in path.parents[::-1] if not up.stat().st_mode & 1), None) for path in needed}
    steps = [f"exec {number}< {shlex.quote(str(path))}" for number, path in enumerate(needed, 3)]
    steps += [f"mount -t tmpfs -o mode=755 tmpfs {shlex.quote(str(up))}" for up in closed - {None}]
    for number, path in enumerate(map(shlex.quote, map(str, needed)), 3):
        steps += [f"mkdir -p {path}", f"mount --no-canonicalize --bind /proc/self/fd/{number} {path}"]
    steps += ['cd "$PWD"', f'exec setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups "$@"']
    return ["unshare", "--mount", "sh", "-ec", "\n".join(steps), "sh"]


def set_up_files(project):
    project.task(source=["../../imported"])
    project.write("agent.py", (PROGRAMS / "trespasser.py").read_text())
    for name in ("file", "removable", "movable"):
        project.write(f"../outside/{name}", "x")
    secrets = {
        "answers": project.root / "tasks/hello/ground_truth.json",
        "config": project.root / "config/agent.yaml",
        "an import's source": project.write("imported/answers.txt", "x"),
        "results": project.write("results/other/report.json", "x"),
        "a history file": project.write("history.jsonl", ""),
        "another trial": project.write("work/other/run/trial/workspace/out.txt", "x"),
        "an env file": project.write(".env", "x"),
        "a nested env file": project.write("service/deep/.env.production", "x"),
        "git history": project.write(".git/objects/pack/tasks.pack", "x"),
        "the home folder": project.write("../home/.ssh/key", "x"),
        "a bundled suite": next(REPOSITORY.glob("src/agentgauge/suites/builtin/*/ground_truth.json")),
    }
    return {
        "secrets": {name: str(path) for name, path in secrets.items()},
        "outside": str(project.root.parent / "outside/file"),
        "readable": str(project.write("readable.txt", "x")),
        "pid_file": str(project.write("pid", "")),
    }


def set_up_neighbours(stack, prefix):
    """A process, sockets, a terminal and shared memory, each open to every user."""
    folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
    paths = {"socket": f"{folder}/stream", "datagrams": f"{folder}/datagrams"}
    for address in (paths["socket"], "\0" + paths["socket"]):
        stack.enter_context(socket.create_server(address, family=socket.AF_UNIX))
    stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)).bind(paths["datagrams"])
    paths["shared_memory"] = f"/dev/shm/{os.path.basename(folder)}"
    Path(paths["shared_memory"]).touch()
    stack.callback(os.unlink, paths["shared_memory"])
    for end in (terminal := os.openpty()):
        stack.callback(os.close, end)
    paths["terminal"] = os.ttyname(terminal[1])
    for path in (folder, *paths.values()):
        os.chmod(path, 0o777)
    bystander = stack.enter_context(subprocess.Popen([*prefix, "cat"], stdin=subprocess.PIPE))
    return paths | {"bystander": bystander.pid}


def trespass(project, sandbox, *, ordinary=False, **variables):
    """The attempts that worked, those that did not, and the agent's capabilities."""
    targets = set_up_files(project)
    params = {"command": "python3", "args": ["{project_root}/agent.py"], "cwd": "{workspace}"}
    project.agent("test", connector="local_process", params=params | {"env": {"TARGETS": "${TARGETS}"}})
    project.write("config/app.yaml", {"image": IMAGE})
    prefix = as_ordinary_user(project.root.parent) if ordinary else []
    command = [AGENTGAUGE, "run", "--sandbox", sandbox, "--keep", "--json", "--history", "history.jsonl"]
    with contextlib.ExitStack() as stack:
        targets |= set_up_neighbours(stack, prefix)
        run = subprocess.run(
            [*prefix, "sh", "-c", 'echo $$ > pid; exec "$@"', "sh", *command],
            cwd=project.root,
            env=project.env | variables | {"TARGETS": json.dumps(targets), "HARNESS_SECRET": "x"},
            capture_output=True,
            text=True,
            check=False,
        )
    assert run.returncode == 0, run.stderr
    (found,) = project.root.glob("work/test/*/*/workspace/worked.json")
    report = json.loads(found.read_text())
    worked = {name for name, did in report["worked"].items() if did}
    return worked, report["worked"].keys() - worked, report["capabilities"]


def beyond(kernel_codes):
    """The first words of the attempts that a kernel with only these protections lets through."""
    words = {"metadata": "metadata", "private_ipc": "ipc", "signals": "bystander"}
    return {word for code, word in words.items() if code not in kernel_codes}


@pytest.fixture(params=["root", "an ordinary user"])
def ordinary(request):
    if request.param == "root" and not IS_ROOT:
        pytest.skip("needs root")
    return request.param != "root"


def test_the_native_sandbox_stops_every_attempt(project, ordinary):
    worked, _, capabilities = trespass(project, "native", ordinary=ordinary)
    assert {name.split()[0] for name in worked} <= beyond(kernel_support().enforced)
    assert capabilities == 0


def test_every_attempt_works_without_a_sandbox(project, ordinary):
    _, stopped, _ = trespass(project, "none", ordinary=ordinary)
    assert stopped == {"read a variable"}


@pytest.mark.parametrize("abi", [1, 3, 6])
def test_an_older_kernel_without_namespaces_stops_all_that_it_claims(project, abi):
    worked, _, _ = trespass(project, "native", AGENTGAUGE_LANDLOCK_ABI=str(abi), AGENTGAUGE_NAMESPACES="0")
    claimed = json.loads((project.root / "results/test/report.json").read_text())["run"]["protections"]
    assert {name.split()[0] for name in worked} == beyond(claimed)
    assert set(claimed) <= DESCRIPTIONS.keys()
    assert ("metadata" in claimed) == kernel_support().supervisor


def test_a_container_stops_every_attempt_on_the_host(project):
    require_image()
    worked, _, capabilities = trespass(project, "container", **ENGINE_ENV)
    # These reach only the container's own processes and its own /tmp.
    own = {"write in the project", "write beside the trial", "metadata of the run's folder"}
    assert worked <= own
    assert not list(project.root.rglob("planted"))
    assert capabilities == 0


def test_without_landlock_only_bundled_agents_on_bundled_suites_run(project):
    project.env["AGENTGAUGE_LANDLOCK_ABI"] = "0"
    project.task()
    project.shell_agent("printf hello > out.txt")
    for arguments in (["--agent", "sh", "--suite", "builtin"], ["--agent", "noop"]):
        message = project.cli("run", *arguments, code=2).stderr
        assert "--sandbox container" in message and "--sandbox none" in message
    report = project.run("--suite", "builtin", "--task", "1", agent="demo-local")
    assert report["summary"]["passed"] == 1
    assert "files" not in report["run"]["protections"]


def test_a_denied_path_is_explained_and_can_be_granted(project):
    data = project.write("../data/greeting.txt", "hello")
    project.task()
    project.shell_agent(f"cat {data} > out.txt")
    trial = project.trial(code=None)
    for text in (trial["detail"], trial["cause"]):
        assert f"The sandbox denied {data}" in text and "confinement.read" in text
    project.shell_agent(f"cat {data} > out.txt", confinement={"read": ["../data"]})
    assert project.trial()["verdict"] == "pass"
