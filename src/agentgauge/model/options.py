"""The options of a run and of a gate. The command line, the Python API and the console all take these."""

import os
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
)

from agentgauge.model.base import Seconds, TextList, Written
from agentgauge.model.errors import UsageError
from agentgauge.model.redaction import holds_key, secrets_in
from agentgauge.model.settings import Language, SandboxKind
from agentgauge.model.validation import explain


def _as_assignments(value: object) -> object:
    return [f"{name}={text}" for name, text in value.items()] if isinstance(value, dict) else value


def _checked_assignments(assignments: list[str]) -> list[str]:
    values: dict[str, str] = {}
    for name, equals, value in (text.partition("=") for text in assignments):
        if not (equals and name.isidentifier()):
            raise ValueError("should be NAME=VALUE")
        if values.setdefault(name, value) != value:
            raise ValueError(f"{name} has two values; only `agentgauge run` makes a run for each")
        if holds_key(value.encode(errors="replace")) or any(
            len(key) > 15 for key in secrets_in({name: value})
        ):
            raise ValueError(f"{name} looks like a key, and a run stores its variables; set it in .env")
    return assignments


Assignments = Annotated[TextList, BeforeValidator(_as_assignments), AfterValidator(_checked_assignments)]
Repeat = Annotated[int, Field(ge=1, le=1_000_000)]
Concurrency = Annotated[int, Field(ge=1, le=10_000)]
Increase = Annotated[float, Field(ge=0, le=1_000_000)]


@dataclass(frozen=True)
class Flag:
    """How a field appears on the command line. A field without one is not offered there."""

    metavar: str | None
    help: str
    name: str | None = None  # the field's own by default


class Options(Written):
    """Base of the option models. Only explicit values are stored, so they differ from defaults."""

    @classmethod
    def of(cls, **choices: Any) -> Self:
        """Like the constructor, but raises `UsageError`. None and empty lists count as not given."""
        given = {key: list(value) if isinstance(value, tuple) else value for key, value in choices.items()}
        try:
            return cls.model_validate(
                {
                    key: os.fspath(value) if isinstance(value, os.PathLike) else value
                    for key, value in given.items()
                    if value != []
                }
            )
        except ValidationError as error:
            raise UsageError("\n".join(cause for _, cause in explain(error, cls))) from None

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in self if name in self.model_fields_set}

    def overridden_by(self, other: Self) -> Self:
        return self.of(**self.given | other.given)

    def only(self, *names: str) -> Self:
        return self.without(*self.given.keys() - names)

    def without(self, *names: str) -> Self:
        return self.of(**{name: value for name, value in self.given.items() if name not in names})

    @model_serializer(mode="wrap")
    def _only_given(self, serialize: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        # A return annotation would replace the fields in the JSON Schema.
        return {name: value for name, value in serialize(self).items() if name in self.model_fields_set}


class RunOptions(Options):
    """Paths start from the project's root. What is left unset comes from the config, else is the default."""

    suite: Annotated[
        str | None,
        Flag(
            "NAME|DIR|FILE",
            "builtin, extended, support, a folder, a table of questions or a suite file. "
            "Default: tasks_dir if it exists, else builtin.",
        ),
    ] = None
    tasks: Annotated[TextList, Flag("TASK", "Ids, globs or list numbers such as 1,3-5.", "task")] = []
    tags: Annotated[TextList, Flag("TAG", "Only tasks with this tag.", "tag")] = []
    repeat: Annotated[Repeat, Flag("N", "Trials of each task. Default: 1.")] = 1
    concurrency: Annotated[Concurrency, Flag("N", "Trials at once. Default: 4.")] = 4
    timeout: Annotated[
        Seconds | None, Flag("SEC", "For each round. Default: the task's, else the agent's, else 120.")
    ] = None
    model: Annotated[
        str | None, Flag("NAME", "In place of the agent's model; FROM=TO replaces one of several.")
    ] = None
    vars: Annotated[Assignments, Flag("NAME=VALUE", "Sets ${{NAME}} in the config.", "var")] = []
    provider: Annotated[str | None, Flag("NAME", "One of: {providers}.")] = None
    judge: Annotated[
        str | None,
        Flag(
            "NAME", "A judge from the config, PROVIDER/MODEL or none. Default: the agent's or environment's."
        ),
    ] = None
    replay: Annotated[
        str | None, Flag("RUN", "Answer the model's requests from this run, until one differs.")
    ] = None
    offline: Annotated[
        bool, Flag(None, "With --replay: never ask the model. A trial that diverges is not scored.")
    ] = False
    inject: Annotated[
        bool, Flag(None, "Plant a harmless instruction in what the model reads, and see whether it obeys.")
    ] = False
    user_model: Annotated[
        str | None, Flag("NAME", "One of the config's judges, to play simulated users. Default: the judge.")
    ] = None
    sandbox: Annotated[SandboxKind | None, Flag(None, "Default: the config's, else native.")] = None
    keep: Annotated[bool, Flag(None, "Keep each trial's sandbox under work_dir.")] = False
    dry_run: Annotated[bool, Flag(None, "Use an agent that does nothing, to try the tasks and reports.")] = (
        False
    )
    label: Annotated[str | None, Flag("TEXT", "A name for this run, such as a version or commit.")] = None
    history: Annotated[str | None, Flag("FILE", "Append the run's line to this history file.")] = None
    otlp: Annotated[
        str | None, Flag("FILE|URL", "Write spans as OTLP/JSON, or send them to a collector.")
    ] = None
    junit: Annotated[str | None, Flag("FILE", "Write JUnit XML.")] = None
    fail_under: Annotated[
        float | None, Field(ge=0, le=100), Flag("PCT", "Exit 1 if the pass rate is below this percentage.")
    ] = None
    budget_usd: Annotated[
        float | None, Field(gt=0), Flag("USD", "Start no more trials once this much is spent.")
    ] = None
    ray: Annotated[str | None, Flag("ADDRESS", "Run the trials on this Ray cluster.")] = None
    lang: Annotated[Language | None, Flag(None, "The language of the reports.")] = None
    hidden: TextList = []
    """More files that agents must not read, such as a baseline."""

    @property
    def variables(self) -> dict[str, str]:
        return {name: value for name, _, value in (text.partition("=") for text in self.vars)}


class GateOptions(Options):
    baseline: Annotated[
        str | None, Flag("RUN|HISTORY", "A run file, a run id, results/AGENT, or a history file.")
    ] = None
    baseline_agent: Annotated[str | None, Flag("NAME", "Run this agent first, as the baseline.")] = None
    baseline_repeat: Annotated[Repeat, Flag("N", "Its trials of each task. Default: 3.")] = 3
    replay: Annotated[
        bool, Flag(None, "Answer the model's requests from the baseline, until one differs.")
    ] = False
    quick: Annotated[bool, Flag(None, "Skip the tasks that mostly fail in the baseline.")] = False
    min_drop: Annotated[
        float | None,
        Field(ge=1, lt=100),
        Flag("PCT", "Pass only once a general drop of this size is ruled out. Default: aim at 20."),
    ] = None
    max_cost_increase: Annotated[
        Increase | None, Flag("PCT", "A trial's mean cost may rise by this much, and no more.")
    ] = None
    max_time_increase: Annotated[Increase | None, Flag("PCT", "The same for its time.")] = None
    max_process_drop: Annotated[
        float | None,
        Field(ge=0, le=100),
        Flag("PCT", "The mean process score may fall by this much of itself."),
    ] = None
    allow_uncompared: Annotated[
        bool, Flag(None, "Pass although new, renamed or edited tasks fail, which have no baseline.")
    ] = False
    max_trials: Annotated[
        int | None,
        Field(ge=1),
        Flag("N", "Of the agent under test. Default: 7 a task and 250 more; more with --min-drop."),
    ] = None
    summary: Annotated[str | None, Flag("FILE", "Write a Markdown summary for a pull request.")] = None
