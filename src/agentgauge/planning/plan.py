"""Builds the plan of a run, and reports every error before any agent starts."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from agentgauge import __version__
from agentgauge.config.agents import ConfiguredAgent, ready_made
from agentgauge.config.project import Project
from agentgauge.llm.endpoint import keys_optional
from agentgauge.llm.prices import Prices
from agentgauge.model.connector import Connector
from agentgauge.model.errors import InvalidFileError, Problem, UsageError
from agentgauge.model.options import RunOptions
from agentgauge.model.run import Manifest, Sibling, TaskInfo
from agentgauge.model.task import BrokenTask, Rule, Task
from agentgauge.planning.model_choice import named_swaps
from agentgauge.planning.replaying import as_recorded, gateway_outline, pin_replay
from agentgauge.planning.setup import build_setup, open_connector, scoring_digest
from agentgauge.planning.versions import agent_version, environment_digest, scoring_parts
from agentgauge.sandbox.grants import hidden_files
from agentgauge.security.rules import BUILT_IN_IDS
from agentgauge.store.locate import run_path
from agentgauge.store.writer import new_run_id
from agentgauge.support.digests import data_digest
from agentgauge.support.documents import find_file, read_yaml
from agentgauge.support.output import nearest, unwritable
from agentgauge.tasks.selection import select
from agentgauge.tasks.suite import Suite, load_suite
from agentgauge.trial.setup import RunSetup, ScoringSetup

MAX_RUNS = 200


@dataclass(frozen=True)
class RunPlan:
    """A run that is ready to start."""

    project: Project
    options: RunOptions
    suite: Suite
    tasks: Sequence[Task | BrokenTask]
    scoring: ScoringSetup
    manifest: Manifest
    path: Path  # of the run file
    resumed: bool = False
    task_infos: Sequence[TaskInfo] = ()  # to store in place of the tasks' own
    agent_parts: dict[str, str] = field(default_factory=dict, repr=False)  # the digests behind its version

    @property
    def setup(self) -> RunSetup:
        """Only for a run that starts an agent."""
        assert isinstance(self.scoring, RunSetup)
        return self.scoring

    @property
    def problems(self) -> list[Problem]:
        """The problems of the tasks that will be recorded as `task_error`."""
        return [problem for task in self.tasks if isinstance(task, BrokenTask) for problem in task.problems]


def open_suite(project: Project, name: str | None = None) -> Suite:
    """The suite of that name, else the project's tasks if it has the folder, else `builtin`."""
    if name is None:
        name = str(project.tasks_dir) if project.has_own_tasks else "builtin"
    return load_suite(name, project.root)


def default_agent(project: Project, options: RunOptions) -> str:
    if len(project.agents) == 1:
        return next(iter(project.agents))
    if not project.agents and (options.model or options.provider):
        return "api"
    raise UsageError(f"choose an agent with --agent: {', '.join(project.agent_names)}")


def combinations(options: RunOptions, models: Sequence[str], assignments: Sequence[str]) -> list[RunOptions]:
    """The options once for each model and each choice of one `NAME=VALUE` for each name."""
    by_name: dict[str, list[str]] = {}
    for assignment in dict.fromkeys(assignments):
        by_name.setdefault(assignment.partition("=")[0], []).append(assignment)
    choices = itertools.product(list(dict.fromkeys(models)) or [""], *by_name.values())
    return [
        options.overridden_by(RunOptions.of(model=model or None, vars=chosen))
        for model, *chosen in itertools.islice(choices, MAX_RUNS + 1)
    ]


def plan_matrix(project: Project, agents: Sequence[str], variants: Sequence[RunOptions]) -> list[RunPlan]:
    """One plan for each agent with each of the `variants`, all on the same tasks."""
    first = variants[0]
    suite = open_suite(project, first.suite)
    names = list(dict.fromkeys(agents)) or ["noop" if first.dry_run else default_agent(project, first)]
    if len(names) * len(variants) > MAX_RUNS:
        raise UsageError(f"that makes more than {MAX_RUNS} runs; give fewer agents, models or values")
    plans = [plan_run(project, name, options, suite) for name in names for options in variants]
    if first.dry_run:
        return plans[:1]
    used = set(project.variable_names).union(*(project.agent(name).variable_names for name in names))
    if unused := sorted(first.variables.keys() - used):
        raise UsageError(f"--var {unused[0]} would change nothing: {' and '.join(names)} does not use it")
    if len(plans) > 1:
        siblings = [
            Sibling(agent=each.agent, id=each.id, options=each.options.only("model", "vars"))
            for each in (plan.manifest for plan in plans)
        ]
        for plan in plans:
            plan.manifest.together = siblings
    return plans


def plan_runs(project: Project, agents: Sequence[str], options: RunOptions) -> list[RunPlan]:
    """One plan for each agent."""
    return plan_matrix(project, agents, [options])


def plan_run(
    project: Project,
    agent: str,
    options: RunOptions,
    suite: Suite | None = None,
    configured: ConfiguredAgent | None = None,
) -> RunPlan:
    """Plan one agent's run. `configured` stands in for the project's entry of that name."""
    project = project.with_variables(options.variables)
    configured = configured or project.agent(agent)
    if options.dry_run:
        agent, configured = "noop", ready_made("noop")
    suite = suite or open_suite(project, options.suite)
    options, replayed = pin_replay(project, options)
    if replayed and options.offline:
        configured = as_recorded(configured, replayed)
    selected = select(suite, options.tasks, options.tags)
    if options.sandbox is None and _needs_containers(project, selected):
        options = options.overridden_by(RunOptions(sandbox="container"))
    with keys_optional(options.offline):
        connector = open_connector(project, agent, configured, options)
        setup = build_setup(project, configured, options, suite, connector)
    modes = set((setup.agent.http or {}).values())
    is_recorded = setup.gateway or connector.uses_tape or ("record" in modes and "pass" not in modes)
    if options.replay and not (is_recorded or options.dry_run):
        raise UsageError(
            f"{agent} asks its model out of sight, so it cannot be replayed; give it a `gateway`"
        )
    if options.inject and not (setup.gateway or connector.uses_tape or options.dry_run):
        raise UsageError(
            f"{agent} asks its model out of sight, so nothing can be planted; give it a `gateway`"
        )
    for path in (project.path(name) for name in (options.history, options.junit) if name):
        if obstacle := unwritable(path):
            raise UsageError(f"cannot write {path}: {obstacle} is read-only or not a folder")
    if problems := _unknown_switches(setup.rules, (), project.config_files[0]):
        raise InvalidFileError(problems)
    tasks = [usable(task, setup) for task in selected]
    setup = _with_user(setup, connector, tasks)
    _require_attachments_read(connector, tasks)
    if options.budget_usd is not None:
        _require_prices(setup, connector)
    whole = [task.id for task in tasks if isinstance(task, Task) and task.machine]
    if whole and setup.sandbox.kind != "container":
        raise UsageError(f"task {whole[0]!r} needs its own container; use --sandbox container")
    version = agent_version(setup)
    manifest = Manifest(
        id=new_run_id(),
        agent=agent,
        agent_id=setup.agent.agent_id,
        connector=configured.connector,
        model=options.model if named_swaps(options.model) else connector.model,
        provider=connector.provider,
        label=options.label,
        replayed_from=replayed.id if replayed else None,
        injection=data_digest(list(setup.injections.items())) if options.inject else None,
        gateway=gateway_outline(setup.gateway),
        sandbox=setup.sandbox.kind,
        hidden_files={} if setup.sandbox.kind == "none" else hidden_files(setup.sandbox),
        scripted=connector.scripted,
        judge=setup.judge.model if setup.judge else None,
        user_model=setup.user.model if setup.user else None,
        project_name=project.app.project_name,
        suite=suite.name,
        agent_digest=setup.agent.digest,
        agent_version=version.digest,
        environment_digest=environment_digest(setup.sandbox),
        scoring_digest=scoring_digest(setup),
        scoring_parts=scoring_parts(setup),
        repeat=options.repeat,
        planned=len(tasks) * options.repeat,
        started_at=time.time(),
        version=__version__,
        options=_stored(options, suite),
    )
    path = run_path(project.results_dir, agent, manifest.id)
    return RunPlan(project, options, suite, tasks, setup, manifest, path, agent_parts=version.parts)


def _needs_containers(project: Project, tasks: Sequence[Task | BrokenTask]) -> bool:
    """A task with a `machine` always does. One with its own image does unless the config sets `sandbox`."""
    is_chosen = "sandbox" in project.app.model_fields_set
    loaded = (task for task in tasks if isinstance(task, Task))
    return any(task.machine or (not is_chosen and (task.image or task.dockerfile)) for task in loaded)


def _with_user(setup: RunSetup, connector: Connector, tasks: Sequence[Task | BrokenTask]) -> RunSetup:
    """The setup, with the simulated user's model kept only if a task needs it."""
    talking = next((task for task in tasks if isinstance(task, Task) and task.user), None)
    if talking and setup.user is None and not connector.scripted:
        raise UsageError(
            f"task {talking.id!r} has a simulated user, and no model to play it; pass --user-model with one "
            "of the `judges` in config/app.yaml, or set AGENTGAUGE_JUDGE_BASE_URL and AGENTGAUGE_JUDGE_MODEL"
        )
    return setup if talking else replace(setup, user=None)


def _require_attachments_read(connector: Connector, tasks: Sequence[Task | BrokenTask]) -> None:
    """An answer given without its attachments is a guess, and must not be scored."""
    for task in tasks:
        for file in task.attached_files if isinstance(task, Task) else ():
            if not connector.can_read(file):
                raise UsageError(
                    f"agent {connector.agent.name!r} would not see {file.name!r}, which is attached to task "
                    f"{task.id!r}. A model is sent PNG, JPEG, GIF and WebP images, and reads other files "
                    "with its tools; a service needs {workspace} in its request"
                )


def _stored(options: RunOptions, suite: Suite) -> RunOptions:
    # Addresses may hold credentials, and a resumed run may well be sent elsewhere.
    addresses = {"ray", "otlp"} if "://" in (options.otlp or "") else {"ray"}
    return options.without(*addresses).overridden_by(RunOptions(suite=suite.name))


def _require_prices(setup: RunSetup, connector: Connector) -> None:
    prices = Prices(setup.prices)
    models: list[tuple[str | None, str | None]]
    models = [(settings.model, None) for settings in (setup.judge, setup.user) if settings]
    if not (connector.scripted or setup.gateway):  # the gateway learns each request's model
        models.insert(0, (connector.model, connector.provider))
    for model, provider in models:
        if not prices.knows(model, provider):
            what = f"the price of {model!r} is unknown" if model else f"{setup.agent.name} names no model"
            raise UsageError(f"--budget-usd cannot be held: {what}; see `prices` in config/app.yaml")


def _unknown_switches(rules: Sequence[Rule], outer: Sequence[Rule], file: Path) -> list[Problem]:
    """A problem for each switched-off rule that does not exist, since a typo would leave the real one on."""
    known = {*BUILT_IN_IDS, *(rule.id for rule in outer)}
    return [
        read_yaml(file).problem(
            ("security", index), f"no rule has the id {rule.id!r}; {nearest(rule.id, known)}"
        )
        for index, rule in enumerate(rules)
        if not rule.enabled and rule.id not in known and not (rule.trace or rule.path)
    ]


def usable(task: Task | BrokenTask, setup: ScoringSetup) -> Task | BrokenTask:
    """The task as this run will use it, or a `BrokenTask` if it could never be scored."""
    if isinstance(task, BrokenTask):
        return task
    problems = []
    if task.rules and (file := find_file(task.folder, "task.yaml")):
        problems = _unknown_switches(task.rules, setup.rules, file)
    if setup.judge is None and (check := next((check for check in task.checks if check.needs_judge), None)):
        cause = f"a check of type {check.type} needs a judge; choose one with --judge"
        problems.append(Problem(task.folder / "ground_truth.json", None, cause))
    if problems:
        return BrokenTask(task.id, task.folder, tuple(problems))
    return task if setup.grade_process else replace(task, grade_process=False)
