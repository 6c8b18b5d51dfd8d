"""Scripts that make `python` and `python3` mean the interpreter of checks and hooks."""

import shlex
from pathlib import Path

from agentgauge.support.untrusted_files import write_inside

PYTHON_NAMES = ("python", "python3")


def write_python_shims(root: Path, folder: str, python: str) -> None:
    """Scripts and not links, since a link to a virtual environment's interpreter would leave it."""
    script = f'#!/bin/sh\nexec {shlex.quote(python)} "$@"\n'.encode()
    for name in PYTHON_NAMES:
        write_inside(root, f"{folder}/{name}", script, executable=True)
