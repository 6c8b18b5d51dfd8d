"""Starting, limiting and ending processes, alike in every sandbox."""

import asyncio
import os
import shutil
import signal
import sys

import psutil
import pytest

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.process import Command, Role
from tests.project import needs
from tests.sandbox.lab import ENGINE_ENV, IMAGE, containers_of, eventually, running, started_here


def detached(marker):
    if not shutil.which("setsid"):
        pytest.skip("needs the program setsid")
    return f"(setsid env -i sleep {marker} >/dev/null 2>&1 &)"


def test_input_output_and_environment(lab, kind, monkeypatch):
    monkeypatch.setenv("https_proxy", "http://proxy.invalid")
    box = lab.box(kind=kind)
    assert lab.run(box, "cat; echo closed; exit 3").stdout == "closed\n"
    assert lab.run(box, "wc -c", stdin=b"x" * 300_000).stdout.strip() == "300000"
    assert lab.run(box, "exit 3", stdin=b"x" * 300_000).exit_code == 3
    awkward = "two\nlines, 'quotes', $HOME, \\n and 中文\n"
    script = 'printf "%s|%s|%s|$https_proxy\\377" "$0" "$VALUE" "${HOME%/*}"; pwd >&2'
    finished = lab.run(box, ["sh", "-c", script, awkward], env={"VALUE": awkward})
    assert finished.stdout == f"{awkward}|{awkward}|{box.root}|http://proxy.invalid\ufffd"
    assert finished.stderr == f"{box.workspace}\n"

    seen = []
    finished = lab.run(box, "echo head; head -c 3000000 /dev/zero; echo tail", on_stdout=seen.append)
    assert finished.stdout_cut and "bytes cut" in finished.stdout
    assert finished.stdout.startswith("head") and finished.stdout.endswith("tail\n")
    assert sum(map(len, seen)) == 3_000_010


def test_what_cannot_start_is_not_the_agents_fault(lab, kind):
    box = lab.box(kind=kind)

    def error_of(argv, role):
        with pytest.raises(TrialError) as raised:
            lab.run(box, argv, role)
        return raised.value

    missing = error_of(["no-such-program"], Role.AGENT)
    assert (missing.failure, missing.stops_run) == (Failure.INFRA_ERROR, True)
    assert "no-such-program" in str(missing)
    assert error_of(["no-such-program"], Role.CHECK).failure is Failure.TASK_ERROR
    for argument in ("x" * 200_000, "a\0b"):
        error = error_of(["echo", argument], Role.AGENT)
        assert error.failure is Failure.TASK_ERROR
        assert "{prompt_file}" in str(error) and 'stdin: "{prompt}"' in str(error)


def test_processes_live_until_their_role_is_stopped(lab, kind, marker):
    box = lab.box(kind=kind)
    hook = lab.wait(box.start(Command(["cat"], Role.HOOK)))
    first_round = f"sleep {marker} & echo $! > pid; {detached(marker)}; echo done"
    assert lab.run(box, first_round).stdout == "done\n"
    eventually(lambda: len(running(marker)) == 2)
    assert lab.run(box, "kill $(cat pid)").exit_code == 0
    eventually(lambda: len(running(marker)) == 1)

    lab.wait(box.stop(Role.AGENT))
    eventually(lambda: not running(marker), seconds=5 if kind == "container" else 0)
    hook.stdin.write(b"still here\n")
    assert lab.wait(hook.stdout.readline()) == b"still here\n"
    lab.wait(box.close())
    assert lab.wait(hook.wait()) != 0


def test_a_timeout_or_cancellation_kills_the_process(lab, kind, marker):
    box = lab.box(kind=kind)
    finished = lab.run(box, f"trap '' TERM; sleep {marker}; true", timeout_sec=0.3)
    assert finished.timed_out and finished.exit_code == -signal.SIGKILL

    async def cancel():
        began = asyncio.Event()
        command = Command(["sh", "-c", f"echo; sleep {marker}"], Role.AGENT, on_stdout=lambda _: began.set())
        work = asyncio.ensure_future(box.run(command))
        await began.wait()
        work.cancel()
        await asyncio.wait([work])
        while running(marker) or running(command.argv[-1]):
            await asyncio.sleep(0.05)

    lab.wait(cancel())


def test_the_agent_can_neither_signal_nor_inspect_a_hook(lab, namespaces, marker):
    box = lab.box()
    lab.wait(box.start(Command(["sleep", marker], Role.HOOK)))
    eventually(lambda: started_here(marker))
    pid = started_here(marker)
    assert lab.run(box, f"kill -0 {pid} || cat /proc/{pid}/environ").exit_code == 1


def test_a_killed_launcher_leaves_nothing_and_is_replaced(lab, marker):
    box = lab.box(kind="none")
    with pytest.raises(TrialError) as raised:
        lab.run(box, f"{detached(marker)}; kill -9 $PPID; sleep {marker}")
    assert raised.value.failure is Failure.INFRA_ERROR
    eventually(lambda: not running(marker))
    assert lab.run(box, "echo again").stdout == "again\n"


@pytest.mark.parametrize("kind", ["native", "container"], indirect=True)
def test_memory_and_file_size_are_capped(lab, kind):
    box = lab.box(kind=kind, memory_mb=64, file_size_mb=1)
    hog = "import time; data = b'x' * (200 << 20); time.sleep(100)"
    assert lab.run(box, [box.python, "-c", hog]).exceeded == "the memory limit of 64 MB"
    assert lab.run(box, "head -c 2000000 /dev/zero > big").exceeded == "the file size limit of 1 MB"
    assert (box.workspace / "big").stat().st_size == 1 << 20


@needs("node")
def test_memory_that_is_only_reserved_is_not_counted(lab):
    box = lab.box(memory_mb=256)
    reserve = "import mmap, time; block = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE); time.sleep(0.3)"
    assert lab.run(box, [sys.executable, "-c", reserve]).exit_code == 0
    webassembly = "new WebAssembly.Memory({initial: 1}); setTimeout(() => {}, 300)"
    assert lab.run(box, ["node", "-e", webassembly]).exit_code == 0


def test_nothing_outlives_a_trial_that_timed_out(project, marker):
    project.task()
    project.shell_agent(f"{detached(marker)}; sleep {marker}")
    assert project.trial("--timeout", "1")["failure"] == "timeout"
    assert not running(marker)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_nothing_outlives_agentgauge(project, kind, marker, number):
    project.task()
    project.write("config/app.yaml", {"image": IMAGE})
    project.env |= ENGINE_ENV
    project.shell_agent(f"{detached(marker)}; sleep {marker}")
    with project.start("run", "--sandbox", kind, start_new_session=True) as run:
        eventually(lambda: len(running(marker)) == 2)
        helpers = psutil.Process(run.pid).children(recursive=True)
        assert kind != "container" or containers_of(project.root)
        os.killpg(run.pid, number)  # the whole group, as a terminal or a CI runner does
        run.communicate()
    assert run.returncode == (130 if number == signal.SIGINT else -number)
    eventually(lambda: not running(marker))
    eventually(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in helpers))
    assert kind != "container" or not containers_of(project.root)


def test_an_agent_that_removes_its_own_program_has_failed(lab):
    box = lab.box()
    (program := box.workspace / "agent").write_text('#!/bin/sh\nrm "$0"\n')
    program.chmod(0o755)
    assert lab.run(box, ["./agent"]).exit_code == 0
    with pytest.raises(TrialError) as raised:
        lab.run(box, ["./agent"])
    assert (raised.value.failure, raised.value.stops_run) == (Failure.AGENT_ERROR, False)
