"""A user's project in a temporary folder, driven through the installed command."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.fork_server import ForkServer

AGENTGAUGE = str(Path(sys.executable).with_name("agentgauge"))
REPOSITORY = Path(__file__).parent.parent
WRITES_HELLO = {"type": "file_equals", "path": "out.txt", "value": "hello"}
# Two take turns, so that successive commands have different hash seeds, as fresh processes do.
_FORK_SERVERS = itertools.cycle([ForkServer(), ForkServer()])
_READ_AT_START_UP = ("PYTHON", "LC_", "LD_", "SSL_")


def needs(program):
    return pytest.mark.skipif(shutil.which(program) is None, reason=f"needs the program {program}")


class Project:
    def __init__(self, root):
        self.root = root
        self.root.mkdir(parents=True, exist_ok=True)
        self.agents = {}
        self.prefix = []  # what each command line starts with
        self.fresh = False  # whether `cli` starts a new interpreter instead of a fork (see fork_server.py)
        home = root.parent / "home"
        home.mkdir(exist_ok=True)
        self.env = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(home),
            "LANG": "C.UTF-8",
        }

    def write(self, path, content):
        """Text and bytes are written as they are, anything else as JSON, which is YAML too."""
        if not isinstance(content, str | bytes):
            content = json.dumps(content, indent=1, ensure_ascii=False)
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    def task(
        self, name="hello", checks=(WRITES_HELLO,), prompt="Write hello to out.txt.", files=None, **keys
    ):
        """`files` are relative to the task's folder, and `keys` go into task.yaml."""
        self.write(f"tasks/{name}/task.yaml", keys)
        self.write(f"tasks/{name}/prompt.txt", prompt)
        self.write(f"tasks/{name}/ground_truth.json", {"checks": list(checks)})
        for path, content in (files or {}).items():
            self.write(f"tasks/{name}/{path}", content)
        return self.root / "tasks" / name

    def agent(self, name, **entry):
        self.agents[name] = entry
        self.write("config/agent.yaml", {"agents": self.agents})

    def shell_agent(self, script, name="sh", params=None, **entry):
        """An agent that runs a shell script in the workspace."""
        params = {"command": "sh", "args": ["-c", script], "cwd": "{workspace}", **(params or {})}
        self.agent(name, connector="local_process", params=params, **entry)

    def start(self, *args, **options):
        command = [*self.prefix, AGENTGAUGE, *map(str, args)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.root, env=self.env, text=True, **pipes | options)

    def fork(self, *args):
        """Like `start`, but from a fork server wherever that makes no difference."""
        start_up = self.env.get("LANG") != "C.UTF-8" or any(n.startswith(_READ_AT_START_UP) for n in self.env)
        if self.fresh or self.prefix or start_up:
            return self.start(*args)
        return next(_FORK_SERVERS).start([AGENTGAUGE, *map(str, args)], self.root, self.env)

    def cli(self, *args, code=0):
        """Run a command, and require its exit code unless `code` is None."""
        with self.fork(*args) as process:
            stdout, stderr = process.communicate()
        assert "Traceback (most recent call last)" not in stderr, stderr
        assert code is None or process.returncode == code, f"exit {process.returncode}\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)

    def json(self, *args, code=0):
        return json.loads(self.cli(*args, "--json", code=code).stdout)

    def run(self, *args, agent="sh", code=0):
        """The report of a run."""
        return self.json("run", "--agent", agent, *args, code=code)

    def trial(self, *args, agent="sh", code=0):
        """The only trial of a run."""
        (trial,) = self.run(*args, agent=agent, code=code)["trials"]
        return trial


def wait_until(condition, seconds=600):
    """The limit only ends a hang, so a busy machine must stay far from it."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
