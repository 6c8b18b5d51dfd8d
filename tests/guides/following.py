"""Does what a page of the manual says, as a reader would.

A block whose fence has `title="PATH"` is saved as that file. Each line of an `sh` block is run by bash, and
must exit with 0 unless its comment says `exits N`. Other blocks only illustrate.
"""

import re
import shlex
import subprocess

from tests.project import REPOSITORY

_BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```', re.M | re.S)
_PLAIN_COMMAND = re.compile(r"agentgauge [\w ./=,:-]*( #.*)?")  # needs no shell, so it can be forked


def follow(project, page, leave_out=()):
    """The output of each command. `leave_out` holds the starts of commands that a test cannot run."""
    outputs = []
    for language, path, text in _BLOCK.findall((REPOSITORY / page).read_text(encoding="utf-8")):
        if path:
            project.write(path, text)
        elif language == "sh":
            lines = text.replace("\\\n", " ").splitlines()
            outputs += [_run(project, line) for line in lines if line and not line.startswith(leave_out)]
    return outputs


def _run(project, line):
    expected = re.search(r"#.*\bexits (\d+)", line)
    code = int(expected[1]) if expected else 0
    if _PLAIN_COMMAND.fullmatch(line):
        done = project.cli(*shlex.split(line, comments=True)[1:], code=code)
        return done.stderr + done.stdout
    done = subprocess.run(
        ["bash", "-c", line],
        cwd=project.root,
        env=project.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == code, f"{line}\n{done.stdout}"
    return done.stdout
