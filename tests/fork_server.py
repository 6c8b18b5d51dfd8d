"""Runs the command line in forks of a process that has already imported it.

Importing takes about a second, which is more than most commands take. A fork is a real process with its own
folder, environment, streams and exit code. It differs from a fresh one in three ways: variables that Python
reads at start-up have no effect, /proc shows the server's command line and environment, and it is not the
caller's child.
"""

import atexit
import contextlib
import gc
import importlib
import json
import os
import pkgutil
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

# Data, code that runs in the sandbox, and what is slow to import but needed by few commands.
_NOT_PRELOADED = (
    "suites",
    "scaffold",
    "web",
    "cluster",
    "__main__",
    "launcher",
    "sandboxed",
    "mcp",
    "acp",
    "otlp",
)
_LIBRARIES = (
    *("aiohttp.web", "dotenv", "jsonschema", "rich.console", "rich.table"),
    *("genai_prices", "genai_prices.data", "jsonpath"),
)


class ForkServer:
    def __init__(self):
        self._socket = None
        self._starting = threading.Lock()

    def _start(self):
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            command = [sys.executable, "-P", __file__, str(theirs.fileno())]
            options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "cwd": "/"}
            process = subprocess.Popen(
                command, pass_fds=[theirs.fileno()], env={"LANG": "C.UTF-8"}, **options
            )
        atexit.register(lambda: (self._socket.close(), process.wait()))

    def start(self, command, cwd, env):
        with self._starting:
            if self._socket is None:
                self._start()
        with tempfile.TemporaryFile("w+") as job:
            json.dump({"command": command, "cwd": str(cwd), "env": dict(env)}, job, default=os.fspath)
            job.seek(0)
            readers, writers = zip(os.pipe(), os.pipe(), os.pipe(), strict=True)
            socket.send_fds(
                self._socket, [b"web" if "serve" in command else b"cli"], [job.fileno(), *writers]
            )
        for writer in writers:
            os.close(writer)
        return Fork(*(open(reader, encoding="utf-8") for reader in readers))


class Fork:
    """The part of `subprocess.Popen` that tests use, with piped text streams."""

    def __init__(self, stdout, stderr, status):
        self.stdout, self.stderr, self._status = stdout, stderr, status
        self.pid = int(status.readline())
        self.returncode = None

    def send_signal(self, number):
        if self.returncode is None and not select.select([self._status], [], [], 0)[0]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def wait(self):
        if self.returncode is None:
            with self._status:
                self.returncode = int(self._status.readline())
        return self.returncode

    def communicate(self):
        with self, ThreadPoolExecutor(1) as thread:
            stderr = thread.submit(self.stderr.read)
            try:
                return self.stdout.read(), stderr.result()
            except BaseException:
                self.kill()
                raise

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stdout.close()
        self.stderr.close()
        self.wait()


def _preload(package):
    for found in pkgutil.iter_modules(package.__path__):
        if not found.name.startswith(_NOT_PRELOADED):
            module = importlib.import_module(f"{package.__name__}.{found.name}")
            if found.ispkg:
                _preload(module)


def _build_models(base):
    """Pydantic would otherwise build each validator on first use, in every fork."""
    for model in base.__subclasses__():
        model.model_rebuild(raise_errors=False)
        _build_models(model)


def _serve(requests):
    """Returns only in a fork that is to run a command, with the descriptors of its job."""
    watchers = []
    while True:
        kind, descriptors, _, _ = socket.recv_fds(requests, 16, 4)
        # Every child is waited for, so that `time make test` counts the commands' CPU time.
        watchers = [pid for pid in watchers if not os.waitpid(pid, os.WNOHANG)[0]]
        if not descriptors:
            os._exit(0)
        if kind == b"web":
            importlib.import_module("agentgauge.web.server")
        gc.freeze()
        *streams, status = descriptors
        if watcher := os.fork():
            watchers.append(watcher)
            for descriptor in descriptors:
                os.close(descriptor)
            continue
        requests.close()
        if (command := os.fork()) == 0:
            os.close(status)
            return streams
        for descriptor in streams:
            os.close(descriptor)
        os.write(status, b"%d\n" % command)
        os.write(status, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(command, 0)[1]))
        os._exit(0)


def _main():
    gc.disable()
    _preload(importlib.import_module("agentgauge"))
    for library in _LIBRARIES:
        importlib.import_module(library)
    sys.modules["agentgauge.support.plugins"].TASK_FORMATS.names()  # scans the installed packages
    sys.modules["agentgauge.sandbox.protections"].kernel_support()  # starts a probe, once
    sys.modules["agentgauge.reports.words"].Words("zh")  # compiles the catalogue
    _build_models(sys.modules["pydantic"].BaseModel)
    job_file, stdout, stderr = _serve(socket.socket(fileno=int(sys.argv[1])))
    gc.enable()
    with open(job_file) as file:
        job = json.load(file)
    for pipe, standard in ((stdout, 1), (stderr, 2)):
        os.dup2(pipe, standard)
        os.close(pipe)
    sys.stdout = sys.__stdout__ = open(1, "w", closefd=False)  # noqa: SIM115
    sys.stderr = sys.__stderr__ = open(2, "w", buffering=1, closefd=False)  # noqa: SIM115
    os.chdir(job["cwd"])
    os.environ.clear()
    os.environ.update(job["env"])
    time.tzset()
    tempfile.tempdir = None
    sys.argv = job["command"]
    sys.path.insert(0, os.path.dirname(sys.argv[0]))
    try:
        sys.modules["agentgauge.cli.main"].main()
    except SystemExit as ending:
        if not isinstance(ending.code, int):
            raise
        # As Python exits, but without freeing every object, which would copy all of the server's memory.
        threading._shutdown()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(ending.code)


if __name__ == "__main__":
    _main()
