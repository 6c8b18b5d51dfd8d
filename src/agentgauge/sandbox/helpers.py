"""Starts the sandbox's helper processes. It imports little, so that a command can start the probe early."""

import os
import subprocess
import sys
from functools import cache


def start_helper(module: str, *arguments: str, stdin: int = subprocess.DEVNULL) -> subprocess.Popen[bytes]:
    """Run a launcher module with an empty environment, in its own session so that Ctrl-C misses it."""
    # agentgauge's name stays off the command line, so that killing it by name leaves these to clean up.
    code = f"import os, sys; sys.path.append(os.getcwd()); from launcher.{module} import main; main()"
    return subprocess.Popen(
        [os.path.realpath(sys.executable), "-I", "-S", "-X", "utf8", "-c", code, *arguments],
        cwd=os.path.dirname(__file__),
        env={name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ},
        stdin=stdin,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    )


@cache
def kernel_probe() -> subprocess.Popen[bytes]:
    """The process whose exit code says what this Linux kernel allows."""
    return start_helper("probe")
