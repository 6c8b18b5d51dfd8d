"""What the native sandbox lets a process read, write and reach."""

import os
import socket
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from agentgauge.model.process import Command, Role
from tests.sandbox.lab import PROGRAMS, eventually, started_here

KERNELS = {
    "this kernel": {},
    "no Unix socket rules": {"AGENTGAUGE_LANDLOCK_ABI": "8"},
    "old, without namespaces": {"AGENTGAUGE_LANDLOCK_ABI": "2", "AGENTGAUGE_NAMESPACES": "0"},
}


@pytest.fixture(params=KERNELS.values(), ids=KERNELS)
def any_kernel(request, monkeypatch):
    for name, value in request.param.items():
        monkeypatch.setenv(name, value)


def readable(lab, box, paths, **options):
    script = 'for path; do cat "$path" >/dev/null 2>&1 && echo "$path"; done'
    return lab.run(box, ["sh", "-c", script, "sh", *paths], **options).stdout.splitlines()


def script(project, path, text):
    (file := project.write(path, text)).chmod(0o755)
    return file


def test_ordinary_programs_work(lab, any_kernel):
    program = PROGRAMS / "ordinary_work.py"
    finished = lab.run(lab.box(files=[program]), [sys.executable, program])
    assert finished.stdout == "worked\n", finished.stderr


def test_granting_a_parent_uncovers_nothing_hidden(lab, project):
    project.write("linked/.git", "gitdir: ../../store/.git/worktrees/linked\n")
    hidden = [
        project.write(path, "x")
        for path in ("tasks/a/truth", "private/x", "a/b/.ENV.local", "linked/.env", "../store/.git/HEAD")
    ]
    os.symlink(keys := project.write("../keys", "x"), project.root / ".env")
    os.symlink(project.root / "tasks", project.root / "shortcut")
    shown = [project.write(path, "x") for path in ("a/b/code.py", "tasks.txt", "../beside")]
    box = lab.box(read=[".."], write=["a"], deny=["private"])
    assert readable(lab, box, [*hidden, keys, project.root / "shortcut/a/truth", *shown]) == [
        *map(str, shown)
    ]
    assert "cannot be granted" in box.explain(lab.run(box, ["cat", hidden[0]]).stderr)


def test_a_command_alone_reads_what_it_is_given(lab, project):
    own, other = project.write("tasks/a/truth", "x"), project.write("tasks/b/truth", "x")
    box = lab.box()
    assert readable(lab, box, [own, other], role=Role.HOOK, read=[own.parent]) == [str(own)]
    assert readable(lab, box, [own, other], role=Role.HOOK) == []
    lab.run(box, f"ln -s {other.parent} link")
    assert readable(lab, box, [other], role=Role.CHECK, read=[box.workspace / "link"]) == []


def test_a_reused_launcher_shows_nothing_of_the_trial_before(lab):
    sandbox = lab.sandbox()
    first, second = lab.box(sandbox), lab.box(sandbox)
    launcher = lab.run(first, "echo x > out.txt; echo $PPID; readlink /proc/self/ns/mnt").stdout
    assert lab.run(second, "echo $PPID; readlink /proc/self/ns/mnt").stdout == launcher
    assert readable(lab, second, [first.workspace / "out.txt"]) == []


def test_shared_memory_lasts_for_a_trial_and_no_longer(lab, namespaces, marker):
    sandbox = lab.sandbox()
    first, second = lab.box(sandbox), lab.box(sandbox)
    note = f"/dev/shm/{marker}"
    look = f"cat {note} || test -e {note}"
    lab.run(first, f"echo x > {note}")
    assert lab.run(first, look).stdout == "x\n"
    assert lab.run(second, look).exit_code == 1
    lab.wait(first.close())
    assert lab.run(lab.box(sandbox), look).exit_code == 1
    assert not os.path.exists(note)


def test_ipc_objects_are_the_trials_own_and_end_with_it(lab, namespaces, marker):
    program, key = PROGRAMS / "ipc.py", str(int(marker[4:]) % 2**30 + 1)
    sandbox = lab.sandbox(files=[program])
    first, second = lab.box(sandbox), lab.box(sandbox)

    def run(box, action, *ids):
        finished = lab.run(box, [sys.executable, program, action, key, *ids])
        assert finished.exit_code == 0, finished.stderr
        return finished.stdout.split()

    def on_the_host():
        tables = (Path("/proc/sysvipc", kind).read_text().splitlines() for kind in ("shm", "sem", "msg"))
        return [own in [row.split()[1] for row in rows] for own, rows in zip(ids, tables, strict=True)]

    ids = run(first, "make")
    assert run(first, "look") == ["shm", "sem", "msg"]
    assert run(second, "look") == run(second, "look", *ids) == []
    is_shared = os.environ.get("AGENTGAUGE_NAMESPACES") == "0"
    assert not is_shared or all(on_the_host())
    lab.wait(first.close())
    assert run(lab.box(sandbox), "look") == []
    assert not is_shared or not any(on_the_host())


def test_shared_memory_cannot_be_reached_by_another_path(lab, namespaces, marker):
    sandbox = lab.sandbox()
    first, second = lab.box(sandbox), lab.box(sandbox)
    lab.run(first, f"ln -s /dev/shm link; echo x > link/{marker}; cd /dev/shm && echo x > {marker}")
    assert not os.path.exists(f"/dev/shm/{marker}")
    lab.run(first, f"ln -s {second.workspace} ../shm; echo x > /dev/shm/{marker}")
    assert list(second.workspace.iterdir()) == []


@pytest.mark.parametrize("flexible", [False, True])
def test_a_trial_sees_its_own_command_lines_and_not_those_of_a_check(
    lab, project, namespaces, marker, flexible
):
    sandbox = lab.sandbox()
    checked, other = lab.box(sandbox), lab.box(sandbox)
    lab.wait(checked.start(Command(["sleep", marker], Role.CHECK)))
    eventually(lambda: started_here(marker))
    folder = f"/proc/{started_here(marker)}"
    options = {"read": [project.write("../granted", "")]} if flexible else {}
    script = f"cat {folder}/cmdline {folder}/task/*/cmdline; ln -s {folder}/cmdline link; cat link"
    assert lab.run(other, f"{script}; cd {folder} && cat cmdline", **options).stdout == ""
    own = "cat /proc/$$/cmdline /proc/self/status /proc/mounts /proc/meminfo"
    finished = lab.run(other, own, **options)
    assert finished.exit_code == 0 and own in finished.stdout


def test_a_folder_can_be_made_writable(lab, project):
    cache = project.write("../cache/old", "x").parent
    box = lab.box(write=[str(cache)])
    assert lab.run(box, f"mv {cache}/old {cache}/new && chmod 600 {cache}/new").exit_code == 0
    assert "confinement.write" in box.explain(lab.run(box, f"touch {cache}/../other").stderr)


def test_installs_behind_path_are_readable_and_their_neighbours_are_not(lab, project, monkeypatch):
    home = project.root.parent / "home"
    script(project, "../home/.tool/bin/tool", f"#!/bin/sh\ncat {home}/.tool/lib/data\n")
    project.write("../home/.tool/lib/data", "tool ")
    script(project, "../home/.local/share/apps/app/bin/app", "#!/bin/sh\necho app\n")
    (home / ".local/bin").mkdir()
    os.symlink(home / ".local/share/apps/app/bin/app", home / ".local/bin/app")
    private = [project.write(f"../home/{path}", "x") for path in (".tool/credentials", ".local/share/keys")]
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", f"{home}/.tool/bin:{home}/.local/bin:{home}:/usr/bin:/bin")
    box = lab.box()
    assert lab.run(box, "tool; app").stdout == "tool app\n"
    assert readable(lab, box, private) == []


def test_a_script_in_the_home_folder_does_not_open_it(lab, project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.root))
    agent = project.write("agent.py", "import sibling")
    project.write("sibling.py", "print('imported')")
    private = [project.write(path, "x") for path in (".netrc", "documents/letter")]
    box = lab.box(files=[agent])
    assert lab.run(box, [sys.executable, agent]).stdout == "imported\n"
    assert readable(lab, box, private) == []


def test_a_virtual_environment_brings_its_editable_packages_but_no_suite(lab, project, any_kernel):
    venv.create(folder := project.root.parent / "env", symlinks=True)
    source = project.write("../source/library.py", "print('imported')").parent
    (next(folder.glob("lib/*/site-packages")) / "library.pth").write_text(f"{source}\n")
    keys = project.write("../source/.env", "x")
    suite = project.write(next(folder.glob("lib/*/site-packages")) / "agentgauge/suites/a/truth", "x")
    command = script(project, "../elsewhere/agent", f"#!{folder}/bin/python\nimport library")
    box = lab.box(programs=[str(command)])
    assert lab.run(box, [command]).stdout == "imported\n"
    assert readable(lab, box, [keys, suite]) == []
    assert readable(lab, box, [keys, suite], read=[command]) == []


def test_checks_find_their_interpreter_under_both_names(lab, project):
    python = script(project, "../other/interpreter", "#!/bin/sh\necho chosen\n")
    box = lab.box(check_python=str(python))
    assert lab.run(box, "python; python3", Role.CHECK).stdout == "chosen\nchosen\n"
    assert lab.run(box, "python -c 'print(1)'").stdout == "1\n"


def test_the_network_can_be_switched_off(lab, any_kernel):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = [sys.executable, "-c", f"import socket; socket.create_connection({server.getsockname()})"]
        assert lab.run(lab.box(), connect).exit_code == 0
        assert lab.run(lab.box(network=False), connect).exit_code == 1


def test_git_and_pytest_ignore_the_project_around_the_workspace(lab, project, kind):
    subprocess.run(["git", "init", "-q", project.root], check=True)
    project.write("pyproject.toml", '[tool.pytest.ini_options]\naddopts = "--no-such-option"\n')
    project.write("conftest.py", "raise SystemExit(9)")
    box = lab.box(kind=kind)
    (box.workspace / "test_it.py").write_text("def test_it(): pass")
    assert "not a git repository" in lab.run(box, "git status").stderr
    finished = lab.run(box, [box.python, "-m", "pytest", "-q"], env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    assert "1 passed" in finished.stdout, finished
