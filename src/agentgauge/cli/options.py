"""Options that several commands share. Those of a run or a gate are made from the fields that they set."""

from collections.abc import Callable
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import click

from agentgauge.llm.providers import PROVIDERS
from agentgauge.model.options import Flag, Options, RunOptions

F = TypeVar("F", bound=Callable[..., Any])
# Given twice, these read as "both", so to take the last would silently measure less than was asked.
_NEVER_LAST_WINS = ("suite", "model", "provider", "baseline", "baseline_agent", "replay")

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


def options_of(model: type[Options], *names: str) -> Callable[[F], F]:
    """The flags of the named fields, or of all. Hand their values to `model.of`."""

    def decorate(function: F) -> F:
        for name in reversed(names or model.model_fields):
            field = model.model_fields[name]
            for flag in field.metadata:
                if isinstance(flag, Flag):
                    function = _option(name, field.annotation, flag)(function)
        return function

    return decorate


def run_options(*names: str) -> Callable[[F], F]:
    return options_of(RunOptions, *names)


def _only_one(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> str | None:
    if len(set(values)) > 1:
        raise click.BadParameter(f"{context.info_name} takes only one")
    return values[0] if values else None


def _option(name: str, annotation: Any, flag: Flag) -> Callable[[F], F]:
    while get_origin(annotation) in (Annotated, Union, UnionType):
        annotation = get_args(annotation)[0]
    # Flags default to None too, so that a resumed run can tell what was given.
    settings: dict[str, Any] = {"default": None, "help": flag.help.format(providers=", ".join(PROVIDERS))}
    if get_origin(annotation) is list:
        settings = {"multiple": True, "help": f"{settings['help']} Repeatable."}
    elif get_origin(annotation) is Literal:
        settings["type"] = click.Choice(get_args(annotation), case_sensitive=False)
    elif annotation is bool:
        settings["is_flag"] = True
    elif name in _NEVER_LAST_WINS:
        settings |= {"multiple": True, "callback": _only_one}
    else:
        settings["type"] = click.Path(dir_okay=False) if flag.metavar == "FILE" else annotation
    return click.option(f"--{flag.name or name.replace('_', '-')}", name, metavar=flag.metavar, **settings)
