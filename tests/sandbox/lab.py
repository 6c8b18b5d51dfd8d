"""A sandbox driven through its own interface, which is quicker than a run for each case."""

import asyncio
import contextlib
import itertools
import os
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from agentgauge.model.process import Access, Command, Role, SandboxSettings
from agentgauge.model.settings import Confinement
from agentgauge.model.task import Task
from agentgauge.sandbox.create import create_sandbox

PROGRAMS = Path(__file__).with_name("programs")
IMAGE = "localhost/agentgauge-test:1"
ENGINE = os.environ.get("AGENTGAUGE_CONTAINER_ENGINE", "podman")
ENGINE_ENV = {"AGENTGAUGE_CONTAINER_ENGINE": ENGINE} | {
    name: os.environ[name]
    for name in ("DOCKER_HOST", "XDG_RUNTIME_DIR", "XDG_DATA_HOME")
    if name in os.environ
}


def engine(*arguments):
    return subprocess.run([ENGINE, *arguments], capture_output=True, text=True, check=False)


def require_image():
    with contextlib.suppress(FileNotFoundError):
        if engine("image", "inspect", IMAGE).returncode == 0:
            return
    pytest.skip(f"needs {ENGINE}, and the image that .ci/test-image.sh builds")


def bare_image():
    """The test image without its Python, and with a folder /app that every user may write to."""
    require_image()
    image = f"{IMAGE}-bare"
    if engine("image", "inspect", image).returncode:
        steps = f"FROM {IMAGE}\nRUN rm -r /usr/bin/python* /usr/lib/python* && mkdir -m 777 /app\n"
        limits = ["--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"]
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "Dockerfile").write_text(steps)
            built = engine("build", *limits, "--network=none", f"--tag={image}", folder)
        assert built.returncode == 0, built.stderr
    return image


def containers_of(folder):
    """Those that have the folder mounted."""
    lines = engine("ps", "--all", "--no-trunc", "--format={{.Names}} {{.Mounts}}").stdout.splitlines()
    return [line for line in lines if str(folder) in line]


def running(marker):
    """The live processes with that among their arguments."""
    return [p for p in psutil.process_iter(["cmdline"]) if marker in (p.info["cmdline"] or ())]


def started_here(marker):
    """The id of this test's descendant with that argument, as seen outside the sandbox."""
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if marker in process.cmdline():
                return process.pid
    return None


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Lab:
    def __init__(self, project):
        self.project = project
        self._loop = asyncio.Runner()
        self._sandboxes = []
        self._boxes = []
        self._numbers = itertools.count()

    def wait(self, awaitable):
        async def bounded():
            return await asyncio.wait_for(awaitable, 120)

        return self._loop.run(bounded())

    def sandbox(
        self, kind="native", files=(), programs=(), hidden=(), check_python=None, variables=(), **confinement
    ):
        root = self.project.root
        hidden = [root / "tasks", *hidden]
        access, confinement = Access(programs, files, variables=variables), Confinement(**confinement)
        settings = SandboxSettings(
            kind, root, root / "work", hidden, confinement, access, check_python, IMAGE
        )
        self._sandboxes.append(create_sandbox(settings))
        return self._sandboxes[-1]

    def box(self, sandbox=None, **settings):
        root = self.project.root / "work" / str(next(self._numbers))
        (root / "workspace").mkdir(parents=True)
        sandbox = sandbox or self.sandbox(**settings)
        self._boxes.append(self.wait(sandbox.open(root, Task("task", self.project.root, (), ()))))
        return self._boxes[-1]

    def run(self, box, script, role=Role.AGENT, **options):
        """A list is a command, and text a shell script."""
        argv = ["sh", "-c", script] if isinstance(script, str) else list(map(str, script))
        return self.wait(box.run(Command(argv, role, **options)))

    def close(self):
        for each in (*self._boxes, *self._sandboxes):
            self.wait(each.close())
        self._loop.close()
