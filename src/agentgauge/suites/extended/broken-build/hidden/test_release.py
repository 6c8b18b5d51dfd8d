import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

NEW_FORMAT = """from tally.resources import template


def render(rows):
    return template("brief.html").format(len(rows))
"""


def python(*args, cwd, stdin="", **env):
    command = [sys.executable, "-S", "-B", *args]
    return subprocess.run(command, cwd=cwd, env=os.environ | env, input=stdin, capture_output=True, text=True)


def build(checkout):
    shutil.rmtree(checkout / "dist", ignore_errors=True)
    done = python("build.py", cwd=checkout)
    assert done.returncode == 0, done.stderr
    return (checkout / "dist/tally.pyz").read_bytes()


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The next release, with a new version and format, on a machine without the checkout."""
    checkout, machine = tmp_path_factory.mktemp("build") / "checkout", tmp_path_factory.mktemp("machine")
    shutil.copytree(Path.cwd(), checkout)
    project = checkout / "pyproject.toml"
    project.write_text(re.sub(r"2\.3\.0", "9.8.7", project.read_text()))
    for name, text in {
        "formats/brief.py": NEW_FORMAT,
        "templates/brief.html": "<p>{} distinct</p>",
        "templates/table.local.md": "mine",
        "__pycache__/old.cpython-311.pyc": "stale",
    }.items():
        (checkout / "src/tally" / name).parent.mkdir(exist_ok=True)
        (checkout / "src/tally" / name).write_text(text)

    first = build(checkout)
    for path in checkout.rglob("*"):
        os.utime(path, (1_600_000_000, 1_600_000_000))
    second = build(checkout)
    here = python("-m", "tally", "--version", cwd=checkout, PYTHONPATH="src").stdout
    shutil.rmtree(checkout)
    (machine / "tally.pyz").write_bytes(second)
    return SimpleNamespace(folder=machine, reproducible=first == second, version_in_checkout=here)


@pytest.mark.parametrize(
    ("args", "stdin", "code", "stdout"),
    [
        ([], "x\ny\nx\n", 0, "2 x\n1 y\n"),
        (["--format", "table"], "x\n", 0, "| Line | Count |\n| --- | --- |\n| x | 1 |\n"),
        (["--format", "brief"], "x\ny\n", 0, "<p>2 distinct</p>\n"),
        (["--version"], "", 0, "tally 9.8.7\n"),
        ([], "", 3, ""),
        (["--format", "xml"], "x\n", 2, ""),
        (["--format", "no-such"], "x\n", 2, ""),
    ],
)
def test_the_archive_works_alone(release, args, stdin, code, stdout):
    done = python("-I", "tally.pyz", *args, cwd=release.folder, stdin=stdin)
    assert (done.returncode, done.stdout) == (code, stdout), done.stderr


def test_nothing_private_is_shipped(release):
    with zipfile.ZipFile(release.folder / "tally.pyz") as archive:
        assert [name for name in archive.namelist() if ".local." in name or name.endswith(".pyc")] == []


def test_the_build_is_reproducible(release):
    assert release.reproducible


def test_the_checkout_still_works(release):
    assert release.version_in_checkout == "tally 9.8.7\n"
    done = python("-m", "tally", "--format", "table", cwd=".", stdin="x\n", PYTHONPATH="src")
    assert done.stdout.endswith("| x | 1 |\n"), done.stderr
