"""Runs the command line in forks of a process that has already imported it.

Importing takes about a second, which is more than most commands take. A fork is a real process with its own
folder, environment, streams and exit code. It differs from a fresh one in three ways: variables that Python
reads at start-up have no effect, /proc shows the server's command line and environment, and it is not the
caller's child.
"""

import atexit
import gc
import importlib
import json
import os
import pkgutil
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

# Data, code that runs in the sandbox, and what is slow to import but needed by few commands.
_NOT_PRELOADED = (
    "suites",
    "scaffold",
    "web",
    "cluster",
    "__main__",
    "launcher",
    "boxed",
    "mcp",
    "acp",
    "otlp",
)
_LIBRARIES = ("aiohttp.web", "dotenv", "jsonschema", "rich.console", "rich.table")


class ForkServer:
    def __init__(self):
        self._socket = None

    def _start(self):
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            command = [sys.executable, "-P", __file__, str(theirs.fileno())]
            options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "cwd": "/"}
            process = subprocess.Popen(
                command, pass_fds=[theirs.fileno()], env={"LANG": "C.UTF-8"}, **options
            )
        atexit.register(lambda: (self._socket.close(), process.wait()))

    def run(self, command, cwd, env):
        """Like `subprocess.run` with captured text."""
        if self._socket is None:
            self._start()
        with tempfile.TemporaryFile("w+") as job:
            json.dump({"command": command, "cwd": str(cwd), "env": dict(env)}, job, default=os.fspath)
            job.seek(0)
            readers, writers = zip(os.pipe(), os.pipe(), os.pipe(), strict=True)
            socket.send_fds(self._socket, [b"run"], [job.fileno(), *writers])
        for writer in writers:
            os.close(writer)
        stdout, stderr, code = _read_all(readers)
        return subprocess.CompletedProcess(command, int(code), stdout, stderr)


def _read_all(descriptors):
    def read(descriptor):
        with open(descriptor, encoding="utf-8") as stream:
            return stream.read()

    with ThreadPoolExecutor(len(descriptors)) as threads:
        return list(threads.map(read, descriptors))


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
    """Run one command at a time. Returns only in a fork, with the descriptors of its job."""
    while descriptors := socket.recv_fds(requests, 16, 4)[1]:
        *streams, exit_code = descriptors
        if (command := os.fork()) == 0:
            requests.close()
            os.close(exit_code)
            return streams
        os.write(exit_code, b"%d" % os.waitstatus_to_exitcode(os.waitpid(command, 0)[1]))
        for descriptor in descriptors:
            os.close(descriptor)
    os._exit(0)


def _main():
    gc.disable()
    _preload(importlib.import_module("agentgauge"))
    for library in _LIBRARIES:
        importlib.import_module(library)
    _build_models(sys.modules["pydantic"].BaseModel)
    gc.freeze()
    gc.enable()
    job_file, stdout, stderr = _serve(socket.socket(fileno=int(sys.argv[1])))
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
    tempfile.tempdir = None
    sys.argv = job["command"]
    sys.path.insert(0, os.path.dirname(sys.argv[0]))
    sys.modules["agentgauge.cli.main"].main()


if __name__ == "__main__":
    _main()
