"""Modes, owners, times and attributes: a trial changes those of its own files, and of no others."""

import json
import sys

import pytest

from agentgauge.sandbox.protections import kernel_support
from tests.sandbox.lab import PROGRAMS

pytestmark = pytest.mark.skipif(not kernel_support().supervisor, reason="needs leave to inspect a child")
PROGRAM = (PROGRAMS / "change_metadata.py").read_text()


def endings(lab, box, path):
    finished = lab.run(box, [sys.executable, "-c", PROGRAM, path])
    assert finished.exit_code == 0, finished.stderr
    return json.loads(finished.stdout)


def test_own_files_change_as_they_do_without_a_sandbox(lab, project, namespaces):
    free, box = lab.box(kind="none"), lab.box(write=[str(project.write("../granted/file", "").parent)])
    for each in (free, box):
        (each.workspace / "file").touch()
    expected = endings(lab, free, free.workspace / "file")
    assert expected["fchmod"][0] == "0o100707" and expected["utimensat"][1] == 1
    assert endings(lab, box, box.workspace / "file") == expected
    assert endings(lab, box, project.root.parent / "granted/file") == expected


def test_a_readable_file_of_the_host_does_not_change(lab, project, namespaces):
    path = project.write("agent/code.py", "")
    before = path.stat()
    ended = endings(lab, lab.box(files=[path]), path)
    assert not [label for label, ending in ended.items() if isinstance(ending, list)]
    assert (path.stat().st_mode, path.stat().st_ctime_ns) == (before.st_mode, before.st_ctime_ns)


def test_tasks_and_other_trials_do_not_change(lab, project, namespaces):
    sandbox = lab.sandbox()
    other, box = lab.box(sandbox), lab.box(sandbox)
    assert lab.run(other, "touch file; chmod 600 file").exit_code == 0
    check = project.write("tasks/t/check.py", "")
    paths = [check, check.parent, other.workspace / "file", other.root, box.root.parent]
    before = [path.stat().st_ctime_ns for path in paths]
    for path in paths:
        assert lab.run(box, f"chmod +x {path} || touch {path} || chown $(id -u) {path}").exit_code == 1
    assert [path.stat().st_ctime_ns for path in paths] == before


def test_a_reused_launcher_serves_only_its_present_trial(lab, namespaces):
    sandbox = lab.sandbox()
    boxes = [lab.box(sandbox) for _ in range(3)]
    for box in boxes:
        assert lab.run(box, "touch file; chmod 600 file").exit_code == 0
        lab.wait(box.close())
    assert lab.run(lab.box(sandbox), f"chmod 777 {boxes[0].workspace}/file").exit_code == 1


def test_tools_keep_modes_and_times_in_the_workspace(lab, namespaces):
    script = """set -e; mkdir out; echo x > a; chmod 750 a; touch -d @1000 a; ln -s /etc/passwd l; touch -h l
    cp -a a b; tar cf t.tar b l; tar xf t.tar -C out; stat -c '%a %Y' out/b; chmod 1 gone || echo $?"""
    finished = lab.run(lab.box(), script)
    assert finished.stdout == "750 1000\n1\n"
    assert "No such file" in finished.stderr
