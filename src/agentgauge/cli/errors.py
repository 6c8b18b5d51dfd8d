"""Turns an error into a message and an exit code."""

import os
import sqlite3
import sys
from typing import NoReturn

import click

from agentgauge.model.errors import AgentgaugeError, ExitCode
from agentgauge.support.output import printable


def warn(message: str) -> None:
    click.echo(f"{click.style('warning:', fg='yellow')} {printable(message)}", err=True)


def report_error(message: str) -> None:
    click.echo(f"{click.style('error:', fg='red')} {printable(message)}", err=True)


def report_task_error(problem: str) -> None:
    click.echo(f"{click.style('task error:', fg='red')} {printable(problem)}", err=True)


def explain_and_exit(error: Exception) -> NoReturn:
    if os.environ.get("AGENTGAUGE_DEBUG"):
        raise error
    # Never 1, which tells CI that the agent regressed.
    code, message = ExitCode.INCONCLUSIVE, str(error)
    if isinstance(error, AgentgaugeError):
        code = error.exit_code
    elif isinstance(error, sqlite3.DatabaseError):
        message = f"the run file cannot be read: {error}"
    elif not isinstance(error, OSError):
        message = f"a fault in agentgauge: {type(error).__name__}: {error} (AGENTGAUGE_DEBUG=1 shows where)"
    report_error(message)
    sys.exit(code)
