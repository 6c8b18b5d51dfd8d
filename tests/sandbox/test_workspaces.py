"""A large workspace is made from a used one, and nothing of the earlier trial comes with it."""

import json
import os
import signal

import pytest

import agentgauge
from agentgauge.model.errors import UsageError
from agentgauge.store.reader import RunFile
from agentgauge.support import file_systems
from tests.project import wait_until

FILES = {f"fixtures/src/{number % 12}/{number}.txt": f"file {number}\n" for number in range(120)}
# Prints all that can be seen of the folder, and then spoils it in every way.
LOOK_THEN_SPOIL = """
import hashlib, json, mmap, os, shutil, subprocess
seen = {}
for folder, folders, files in os.walk("."):
    for path in (f"{folder}/{name}" for name in folders + files):
        s = os.lstat(path)
        attributes = os.listxattr(path, follow_symlinks=False)
        seen[path] = [s.st_mode, s.st_nlink, s.st_mtime_ns, s.st_atime_ns, attributes]
        if os.path.islink(path):
            seen[path][3] = os.readlink(path)
        elif os.path.isfile(path):
            seen[path].append(open(path, opener=lambda p, f: os.open(p, f | os.O_NOATIME)).read())
print(json.dumps({"seen": seen, "born": subprocess.getoutput("stat -c '%i %w' src/11/11.txt")}))

def keeping_times(path, change):
    s = os.lstat(path)
    change(path)
    os.utime(path, ns=(s.st_atime_ns, s.st_mtime_ns))

def through_a_mapping(path):
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as view:
        view[:1] = view[:1].upper()

keeping_times("src/0/0.txt", lambda path: open(path, "r+").write("FILE"))
keeping_times("src/0/12.txt", through_a_mapping)
keeping_times("src/1", lambda path: open(f"{path}/planted", "w").close())
os.chmod("src/2/2.txt", 0o755)
os.utime("src/2/14.txt", (1, 1))
os.link("src/3/3.txt", os.path.expanduser("~/held"))
os.replace("src/3/15.txt", "src/3/27.txt")
open("src/4/4.txt").read()
os.rename("src/5", os.path.expanduser("~/moved"))
os.symlink(os.path.expanduser("~/moved"), "src/5")
shutil.rmtree("src/6")
os.chmod("src/7", 0o500)
os.utime("src/8", (1, 1))
os.remove("link")
os.symlink("src/9", "link")
for path in ("src/9", "src/10/10.txt"):
    try:
        os.setxattr(path, "user.note", b"x")
    except OSError:
        pass
"""


def large_task(project, name="hello", files=FILES, **keys):
    folder = project.task(name, files=files, **keys)
    (folder / "fixtures/link").symlink_to("src/0/0.txt")
    return folder


def answers(project):
    with RunFile(next(project.root.glob("results/*/runs/*.db"))) as run:
        return [json.loads(run.remains(trial).answers[0]) for trial in run.trials()]


def test_nothing_carries_over_between_trials(project, namespaces):
    large_task(project)
    project.agent(
        "spoils",
        connector="local_process",
        params={"command": "python", "args": ["{project_root}/spoil.py"], "cwd": "{workspace}"},
    )
    project.write("spoil.py", LOOK_THEN_SPOIL)
    trials = project.run("--repeat", 4, "--concurrency", 1, agent="spoils")["trials"]
    first, *later = answers(project)
    assert len(first["seen"]) == 134
    assert later == [first] * 3, "the same file, born at the same time, shows that the workspace was reused"
    assert all(trial["changed_files"] == trials[0]["changed_files"] for trial in trials)
    assert {"src/0/0.txt", "src/0/12.txt", "src/1/planted", "src/2/2.txt"} <= set(trials[0]["changed_files"])
    assert not list(project.root.glob("work/*/*"))


def test_a_hidden_check_and_another_task_leave_nothing_behind(project):
    look = "find . -type f | sort | xargs grep -H ."
    check = {"type": "command", "run": "sh check.sh", "hidden": "hidden"}
    hidden = {
        "hidden/src/1/1.txt": "secret",
        "hidden/src/2/test.txt": "secret",
        "hidden/check.sh": "grep -q edited src/3/3.txt && ! test -e src/4/4.txt && ! grep -r spoiled src "
        "&& grep -q secret src/1/1.txt && echo spoiled > src/5/5.txt",
    }
    changed = {"fixtures/src/6/6.txt": "other!\n", "fixtures/src/7/new.txt": "new\n"}
    fewer = {path: text for path, text in FILES.items() if not path.endswith("/8.txt")}
    suite = {"a": FILES, "b": fewer | changed}
    for name, files in suite.items():
        large_task(project, name, files | hidden, checks=[check, check | {"id": "again"}])
    project.shell_agent(f"{look}; echo edited > src/3/3.txt; rm src/4/4.txt")
    assert project.run("--repeat", 3, "--concurrency", 1)["summary"]["passed"] == 6
    with RunFile(next(project.root.glob("results/sh/runs/*.db"))) as run:
        for trial in run.trials():
            wanted = {f".{path.removeprefix('fixtures')}:{text}" for path, text in suite[trial.task].items()}
            assert set(run.remains(trial).answers[0].splitlines(keepends=True)) == wanted


def test_what_a_killed_run_left_goes_with_the_next_but_kept_sandboxes_stay(project, tmp_path):
    project.task()
    project.shell_agent("touch started; sleep 300", "slow")
    project.shell_agent("true")
    project.run("--keep")
    kept = set(project.root.glob("work/*/*"))
    with project.start("run", "--agent", "slow") as killed, project.start("run", "--agent", "slow") as live:
        wait_until(lambda: len(list(project.root.glob("work/slow/*/*/workspace/started"))) == 2)
        killed.kill()
        killed.wait()
        project.run("--agent", "slow", "--timeout", 0.1)
        assert len(set(project.root.glob("work/*/*")) - kept) == 1
        live.send_signal(signal.SIGINT)
    assert set(project.root.glob("work/*/*")) == kept
    assert {path.suffix for path in project.root.glob("results/*/runs/*")} == {".db"}


def test_a_run_on_a_network_file_system_is_opened_by_one_machine_at_a_time(project, monkeypatch):
    project.task()
    mounts = project.write(
        "mounts", f"1 1 0:1 / / rw - ext4 a rw\n2 1 0:2 / {project.root} rw - nfs4 b:/ rw\n"
    )
    monkeypatch.setattr(file_systems, "_MOUNTS", mounts)
    refusals = []

    def from_another_machine(trial):
        (path,) = project.root.glob("results/noop/runs/*.db")
        RunFile(path).close()
        with monkeypatch.context() as patch, pytest.raises(UsageError) as refusal:
            patch.setattr(file_systems.socket, "gethostname", lambda: "elsewhere")
            RunFile(path)
        refusals.append(str(refusal.value))

    run = agentgauge.run("noop", project=project.root, on_trial=from_another_machine)
    assert f"being written by the machine {os.uname().nodename!r}" in refusals[0]
    monkeypatch.setattr(file_systems.socket, "gethostname", lambda: "elsewhere")
    with RunFile(run.path) as finished:
        assert finished.count() == 1
