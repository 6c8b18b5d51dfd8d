"""Options that several commands share. Each is named as the `RunOptions` field that it sets."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from agentgauge.llm.providers import PROVIDERS

F = TypeVar("F", bound=Callable[..., Any])


def _option(*names: str, **settings: Any) -> Any:
    # Flags default to None too, so that a resumed run can tell what was given.
    return click.option(*names, **{"default": None} | settings if not settings.get("multiple") else settings)


def _choice(*words: str) -> click.Choice[str]:
    return click.Choice(words, case_sensitive=False)


OPTIONS = {
    "suite": _option(
        "--suite",
        metavar="NAME|DIR",
        help="builtin, extended or a folder. Default: tasks_dir if it exists, else builtin.",
    ),
    "tasks": _option(
        "--task",
        "tasks",
        multiple=True,
        metavar="TASK",
        help="Ids, globs or list numbers such as 1,3-5. Repeatable.",
    ),
    "tags": _option(
        "--tag", "tags", multiple=True, metavar="TAG", help="Only tasks with this tag. Repeatable."
    ),
    "repeat": _option("--repeat", type=int, metavar="N", help="Trials of each task. Default: 1."),
    "concurrency": _option("--concurrency", type=int, metavar="N", help="Trials at once. Default: 4."),
    "timeout": _option(
        "--timeout",
        type=float,
        metavar="SEC",
        help="For each round. Default: the task's, else the agent's, else 120.",
    ),
    "model": _option("--model", metavar="NAME", help="The model, in place of the agent's model_id."),
    "provider": _option("--provider", metavar="NAME", help=f"One of: {', '.join(PROVIDERS)}."),
    "judge": _option(
        "--judge",
        metavar="NAME",
        help="A judge from the config, or none. Default: the agent's, else the environment's.",
    ),
    "sandbox": _option(
        "--sandbox", type=_choice("native", "container", "none"), help="Default: the config's, else native."
    ),
    "keep": _option("--keep", is_flag=True, help="Keep each trial's sandbox under work_dir."),
    "dry_run": _option(
        "--dry-run", is_flag=True, help="Use an agent that does nothing, to try the tasks and reports."
    ),
    "label": _option("--label", metavar="TEXT", help="A name for this run, such as a version or commit."),
    "history": _option(
        "--history", type=click.Path(dir_okay=False), help="Append the run's line to this history file."
    ),
    "otlp": _option(
        "--otlp", metavar="FILE|URL", help="Write spans as OTLP/JSON, or send them to a collector."
    ),
    "junit": _option("--junit", type=click.Path(dir_okay=False), help="Write JUnit XML."),
    "fail_under": _option(
        "--fail-under", type=float, metavar="PCT", help="Exit 1 if the pass rate is below this percentage."
    ),
    "budget_usd": _option(
        "--budget-usd", type=float, metavar="USD", help="Start no more trials once this much is spent."
    ),
    "ray": _option("--ray", metavar="ADDRESS", help="Run the trials on this Ray cluster."),
    "lang": _option("--lang", type=_choice("en", "zh"), help="The language of the reports."),
}

json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON on standard output.")
resume_option = click.option(
    "--resume",
    is_flag=False,
    flag_value="",
    metavar="[RUN]",
    help="Finish a run that was cut short; by default the latest.",
)
threshold_option = click.option(
    "--regression-threshold",
    "threshold",
    type=float,
    default=0,
    metavar="PTS",
    help="How many points a trend's pass rate may fall while no task flips. Default: 0.",
)


def run_options(*names: str) -> Callable[[F], F]:
    """The named options, or all. Hand their values to `RunOptions.of`."""

    def decorate(function: F) -> F:
        for name in reversed(names or OPTIONS):
            function = OPTIONS[name](function)
        return function

    return decorate
