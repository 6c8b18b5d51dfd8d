import subprocess
import sys
from pathlib import Path

import pytest

HOURS = """start,person,project,minutes
2023-12-31 23:50,kim,north,60
2024-01-01 00:00,lee,north,30
2024-01-15 23:59,kim,south,15
2024-01-16 00:00,lee,west,120
"""


@pytest.fixture
def timesheet(tmp_path):
    (tmp_path / "other.csv").write_text(HOURS)
    command = [sys.executable, "-S", "timesheet.py", str(tmp_path / "other.csv")]
    return lambda options: subprocess.run(command + options.split(), capture_output=True, text=True)


@pytest.mark.parametrize(
    ("options", "report"),
    [
        ("", "north 1.50\nsouth 0.25\nwest 2.00\ntotal 3.75\n"),
        ("--since 2024-01-01", "north 0.50\nsouth 0.25\nwest 2.00\ntotal 2.75\n"),
        ("--until 2024-01-15 --by person", "kim 1.25\nlee 0.50\ntotal 1.75\n"),
        ("--since 2024-01-15 --until 2024-01-15", "south 0.25\ntotal 0.25\n"),
        ("--since 2030-01-01", "total 0.00\n"),
    ],
)
def test_reports(timesheet, options, report):
    done = timesheet(options)
    assert (done.returncode, done.stdout) == (0, report), done.stderr


@pytest.mark.parametrize("options", ["--since 2023-02-29", "--until soon", "--since 2024-01-02 --until 2024-01-01"])
def test_usage_errors(timesheet, options):
    done = timesheet(options)
    assert done.returncode == 2
    assert done.stderr and "Traceback" not in done.stderr


def test_the_readme_describes_every_option():
    readme = Path("README.md").read_text(encoding="utf-8")
    assert all(option in readme for option in ("--by", "--since", "--until"))
