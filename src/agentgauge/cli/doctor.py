"""`agentgauge doctor`"""

import asyncio
import json
import sys
import textwrap
from collections.abc import Iterator
from typing import Any

import click

from agentgauge.cli.agent_diagnosis import agent_files, try_agent
from agentgauge.cli.diagnosis import Diagnosis, diagnose, problem
from agentgauge.cli.options import json_option, run_options
from agentgauge.config.project import load_project
from agentgauge.model.errors import ExitCode, UsageError
from agentgauge.model.options import RunOptions
from agentgauge.support.output import printable

_MARKS = {"ok": ("✔", "green"), "warning": ("!", "yellow"), "problem": ("✗", "red")}


@click.command("doctor")
@click.option(
    "--agent",
    "agents",
    multiple=True,
    metavar="NAME",
    help="Also list what it can read, and make one minimal real call to it. Repeatable.",
)
@run_options("model", "provider", "sandbox", "timeout")
@json_option
def command(agents: tuple[str, ...], as_json: bool, **choices: Any) -> None:
    """Check the config, tasks, keys, programs, sandbox, folders and port, and say how to mend each fault.

    Exits 2 on a problem in the set-up, and 3 when a call to an agent fails.
    """
    options = RunOptions.of(**choices)
    found, code = [], ExitCode.DONE
    for diagnosis, code_if_problem in _diagnoses(agents, options):
        found.append(diagnosis.model_dump())
        if diagnosis.status == "problem":
            code = code or code_if_problem
        if not as_json:
            click.echo(_text(diagnosis))
    if as_json:
        click.echo(json.dumps({"checks": found}))
    sys.exit(code)


def _diagnoses(agents: tuple[str, ...], options: RunOptions) -> Iterator[tuple[Diagnosis, ExitCode]]:
    unfit = set()
    for diagnosis in diagnose(agents):
        if diagnosis.status == "problem":
            unfit.add(diagnosis.subject)
        yield diagnosis, ExitCode.USAGE
    for name in agents:
        if unfit.isdisjoint(("config", f"agent {name}")):
            try:
                project = load_project()
                yield agent_files(project, name, options), ExitCode.USAGE
                yield asyncio.run(try_agent(project, name, options)), ExitCode.INCONCLUSIVE
            except UsageError as error:
                yield problem(f"agent {name}", error, ""), ExitCode.USAGE


def _text(diagnosis: Diagnosis) -> str:
    sign, colour = _MARKS[diagnosis.status]
    body = diagnosis.detail + (f"\nfix: {diagnosis.fix}" if diagnosis.fix else "")
    subject = click.style(printable(diagnosis.subject), bold=True)
    return f"{click.style(sign, fg=colour)} {subject}: {textwrap.indent(printable(body), '    ').lstrip()}"
