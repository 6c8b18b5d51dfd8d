"""The entry point. It imports nothing heavy, so that `--help` and completion answer at once."""

import gc
import importlib
import os
import signal
import sys
from typing import Any

import click

from agentgauge import __version__

# Each is `command` in the module of that name in this package.
COMMANDS = {
    "run": ("run", "Evaluate agents, store the runs and write reports."),
    "gate": ("gate", "Run an agent until it is clear whether it regressed."),
    "runs": ("runs", "List the stored runs."),
    "show": ("show", "Show one trial: checks, trace and diff."),
    "explain": ("explain", "Say why a run's trials failed."),
    "report": ("report", "Rebuild reports from a stored run."),
    "rescore": ("rescore", "Score a stored run again, without the agent."),
    "score": ("score", "Score recorded conversations, such as production traces."),
    "compare": ("compare", "Compare runs task by task."),
    "trend": ("trend", "Show the trend in a history file, and gate on flips."),
    "eval": ("eval_", "Run with the flags, output and exit codes of `cc eval`."),
    "audit": ("audit", "Test the tasks themselves."),
    "calibrate": ("calibrate", "Hold a run's verdicts against people's labels."),
    "import": ("import_", "Turn a public suite or a table into tasks."),
    "list": ("list_", "List tasks, agents and connectors."),
    "init": ("init", "Write example config and a first task."),
    "doctor": ("doctor", "Check the config, keys, programs and sandbox."),
    "serve": ("serve", "Start the web console."),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"agentgauge.cli.{COMMANDS[cmd_name][0]}").command
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] in ("run", "gate", "eval") and sys.platform == "linux":
            from agentgauge.sandbox.helpers import kernel_probe

            kernel_probe()  # it ends while the command is being imported
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[Any]:
        from click.shell_completion import CompletionItem

        names = [CompletionItem(name, help=summary) for name, (_, summary) in COMMANDS.items()]
        options = click.Command.shell_complete(self, ctx, incomplete)
        return [item for item in names if item.value.startswith(incomplete)] + options

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(130)
        except BrokenPipeError:
            os._exit(128 + signal.SIGPIPE)  # click's own 1 would read as a regression
        except (click.ClickException, click.exceptions.Exit, click.Abort):
            raise
        except Exception as error:
            from agentgauge.cli.errors import explain_and_exit

            explain_and_exit(error)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="agentgauge", message="%(prog)s %(version)s")
@click.option(
    "-C",
    "--project",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False),
    help="Work in this folder instead of the current one.",
)
def cli(project: str | None) -> None:
    """Tells you whether your AI agent really works, and whether it got worse.

    Try it with: agentgauge run --agent demo-local --suite builtin
    """
    if project:
        os.chdir(project)


def main() -> None:
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        # A closed one would be handed to the next file that is opened, such as the run file.
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            setattr(sys, name, os.fdopen(descriptor, "w" if descriptor else "r"))
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Imports and trials make many objects and few cycles, so the default collects far too often.
    gc.set_threshold(100_000)
    try:
        cli(prog_name="agentgauge")
    finally:
        gc.freeze()  # spares the exit a last collection
