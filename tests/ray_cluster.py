"""A real Ray cluster in a network namespace that has only loopback.

Ray asks cloud metadata addresses even with its usage statistics off, so it is given no network to ask on.
"""

import contextlib
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

ADDRESS = "127.0.0.1:6379"
_AS_ROOT = ["--map-root-user"] if os.geteuid() else []
_ENV = {
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_USAGE_STATS_ENABLED": "0",
}


def can_isolate():
    with contextlib.suppress(OSError):
        return (
            subprocess.run(["unshare", "--net", *_AS_ROOT, "ip", "link"], capture_output=True).returncode == 0
        )
    return False


def _kill_tree(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        for member in [parent, *parent.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
    process.communicate()


class RayCluster(contextlib.ExitStack):
    """`inside` is what a command line starts with to reach it."""

    def __init__(self, nodes=2):
        super().__init__()
        self._size = nodes

    def __enter__(self):
        try:
            self._build()
        except BaseException:
            self.close()
            raise
        return self

    def _build(self):
        self.folder = Path(
            self.enter_context(tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True))
        )
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "LANG": "C.UTF-8", **_ENV}
        holder = self._start(
            ["unshare", "--net", *_AS_ROOT, "sh", "-c", "ip link set lo up; echo up; exec cat"], "up"
        )
        user = ["--user", "--preserve-credentials"] if _AS_ROOT else []
        self.inside = ["nsenter", "--target", str(holder.pid), "--net", *user, "env"]
        self.inside += [f"{name}={value}" for name, value in _ENV.items()]
        head = ["--head", "--include-dashboard=false", "--disable-usage-stats", f"--temp-dir={self.folder}"]
        self.nodes = [
            self._node(number, [f"--address={ADDRESS}"] if number else head) for number in range(self._size)
        ]

    def _start(self, command, ready, **env):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = subprocess.Popen(command, env=self.env | env, cwd=self.folder, text=True, **pipes)
        self.callback(_kill_tree, process)
        said = ""
        while ready not in said:
            line = process.stdout.readline()
            assert line, said
            said += line
        return process

    def _node(self, number, options):
        (self.folder / f"node{number}").mkdir()
        ray = [str(Path(sys.executable).with_name("ray")), "start", "--block", "--node-ip-address=127.0.0.1"]
        sizes = ["--num-cpus=1", "--object-store-memory=200000000"]
        env = {"TMPDIR": str(self.folder / f"node{number}"), "PYTHONUNBUFFERED": "1"}
        return self._start([*self.inside, *ray, *sizes, *options], "Ray runtime started", **env)

    def kill_node(self, number):
        _kill_tree(self.nodes[number])
