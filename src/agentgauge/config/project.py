"""Loads a project: a folder and its config files."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from agentgauge.config.agents import READY_MADE, ConfiguredAgent, read_agents, ready_made
from agentgauge.config.env_file import load_env_file
from agentgauge.config.reading import ConfigFile, Deferred, take
from agentgauge.config.schemas import AppFile, ServerFile
from agentgauge.llm.providers import find_provider
from agentgauge.model.errors import InvalidFileError, UsageError
from agentgauge.model.settings import JudgeSettings
from agentgauge.model.text import fill
from agentgauge.support.documents import find_file
from agentgauge.support.output import nearest
from agentgauge.support.plugins import EVALUATORS, HOOKS, unusable_names
from agentgauge.support.product_variables import product_variable

Judges = Mapping[str, Deferred[JudgeSettings]]


@dataclass(frozen=True)
class Project:
    root: Path
    app: AppFile
    agents: Mapping[str, ConfiguredAgent]
    judges: Judges
    variables: Mapping[str, str] = field(default_factory=dict)  # from `--var`
    variable_names: frozenset[str] = frozenset()  # that app.yaml uses

    def with_variables(self, variables: Mapping[str, str]) -> "Project":
        """The project with its config re-read for these `${NAME}` values. Added agents are kept."""
        project = self
        if variables != self.variables:
            fresh = load_project(self.root, variables)
            functions = {name: each for name, each in self.agents.items() if each.from_caller}
            project = replace(
                fresh, agents={**fresh.agents, **functions}, judges={**self.judges, **fresh.judges}
            )
        used = project.variable_names.union(*(agent.variable_names for agent in project.agents.values()))
        if unused := sorted(variables.keys() - used):
            raise UsageError(f"--var: the config has no ${{{unused[0]}}}; {nearest(unused[0], used)}")
        return project

    def path(self, written: str | Path) -> Path:
        """Resolve a path from the config."""
        return (
            self.root / os.path.expanduser(fill(str(written), {"project_root": str(self.root)}))
        ).resolve()

    def name_of(self, path: Path) -> str:
        """The inverse of `path`: relative to the root, where it lies within it."""
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)

    @property
    def tasks_dir(self) -> Path:
        return self.path(self.app.tasks_dir)

    @property
    def has_own_tasks(self) -> bool:
        """Also true if the config names a missing folder, so that it is reported instead of ignored."""
        return self.app.tasks_dir != AppFile().tasks_dir or self.tasks_dir.exists()

    @property
    def work_dir(self) -> Path:
        return self.path(self.app.work_dir)

    @property
    def results_dir(self) -> Path:
        return self.path(self.app.results_dir)

    @property
    def config_files(self) -> list[Path]:
        named = (
            self.root / "config/app.yaml",
            self.root / "config/server.yaml",
            self.path(self.app.agent_config),
        )
        return [find_file(path.parent, path.name) or path for path in named]

    @property
    def agent_names(self) -> list[str]:
        """The project's own come first, and win over ready-made ones of the same name."""
        return list(dict.fromkeys([*self.agents, *READY_MADE]))

    def agent(self, name: str) -> ConfiguredAgent:
        if name not in self.agent_names:
            raise UsageError(f"unknown agent {name!r}; {nearest(name, self.agent_names)}")
        return self.agents.get(name) or ready_made(name)

    def judge(self, name: str | None, agent: ConfiguredAgent | None) -> Deferred[JudgeSettings] | None:
        """The named judge (`none` for no judge), else the agent's, else the one from the environment."""
        if name is None:
            return (agent and agent.judge) or _environment_judge()
        if name.lower() == "none":
            return None
        if name in self.judges:
            return self.judges[name]
        provider, _, model = name.partition("/")
        if not model.strip():
            from agentgauge.config.console_judges import with_console_judges  # which imports this module

            # The commands that the console prints name its judges.
            judges = with_console_judges(load_server(self)[1]).judges
            if name in judges:
                return judges[name]
            choices = nearest(name, [*judges, "none"])
            raise UsageError(f"unknown judge {name!r}; {choices}. A model is named as PROVIDER/MODEL")
        return _provider_judge(provider, model.strip())


def _provider_judge(name: str, model: str) -> Deferred[JudgeSettings]:
    """At the address and with the key that the provider's usual variables give."""
    provider = find_provider(name)
    key = next((each for each in provider.key_variables if os.environ.get(each, "").strip()), None)
    settings = JudgeSettings(base_url=provider.address, model=model, api_key_env=key)
    if provider.name == "anthropic":  # a custom address does not show which API it speaks
        settings = settings.model_copy(update={"dialect": "anthropic"})
    return Deferred(settings)


def _environment_judge() -> Deferred[JudgeSettings] | None:
    url, model = product_variable("JUDGE_BASE_URL"), product_variable("JUDGE_MODEL")
    if not url and not model:
        return None
    if not url or not model:
        missing = "AGENTGAUGE_JUDGE_MODEL" if url else "AGENTGAUGE_JUDGE_BASE_URL"
        raise UsageError(f"{url or model} is set but {missing} is not; set both, or pass --judge none")
    key = product_variable("JUDGE_API_KEY")
    return Deferred(JudgeSettings(base_url=os.environ[url], model=os.environ[model], api_key_env=key))


def _read_judges(file: ConfigFile, section: object) -> Judges:
    entries = file.named(section, "judges")
    return {name: file.defer(JudgeSettings, data, ("judges", name)) for name, data in entries.items()}


def _raise_problems(*files: ConfigFile) -> None:
    problems = [found for file in files for found in sorted(file.problems, key=lambda found: found.line or 0)]
    if problems:
        raise InvalidFileError(problems)


def _check_folders(project: Project, file: ConfigFile) -> None:
    """The work folder must not overlap the others, which are hidden from sandboxes."""
    work = project.work_dir
    for key, other in (("tasks_dir", project.tasks_dir), ("results_dir", project.results_dir)):
        if work.is_relative_to(other) or other.is_relative_to(work):
            place = key if key in project.app.model_fields_set else "work_dir"
            file.report((place,), f"work_dir and {key} must not hold one another")


def load_project(root: Path | str = ".", variables: Mapping[str, str] | None = None) -> Project:
    """Read the project's `.env` and config. Raises `InvalidFileError` with every problem of the config."""
    root = Path(root).resolve()
    load_env_file(root)
    app_file = ConfigFile.read(find_file(root / "config", "app.yaml"), variables)
    rest, judges = take(app_file.document.data, "judges")
    app = app_file.settle(AppFile, rest)
    project = Project(root, app, {}, _read_judges(app_file, judges))
    _check_folders(project, app_file)
    for key, point, names in (("hooks", HOOKS, app.hooks), ("evaluators", EVALUATORS, app.evaluators)):
        for index, cause in unusable_names(point, names):
            app_file.report((key, index), cause)

    named = project.path(app.agent_config)
    agent_path = find_file(named.parent, named.name)
    if agent_path is None and app.agent_config != AppFile().agent_config:
        app_file.report(("agent_config",), f"agent_config: {named} does not exist")
    agent_file = ConfigFile.read(agent_path, variables)
    agents = read_agents(agent_file)
    _raise_problems(app_file, agent_file)
    return replace(
        project, agents=agents, variables=variables or {}, variable_names=frozenset(app_file.variable_names)
    )


def load_server(project: Project) -> tuple[ServerFile, Project]:
    """server.yaml, and the project as the console sees it: with that file's tasks and judges."""
    file = ConfigFile.read(find_file(project.root / "config", "server.yaml"))
    rest, section = take(file.document.data, "judges")
    server = file.settle(ServerFile, rest)
    judges = {**project.judges, **_read_judges(file, section)}
    _raise_problems(file)
    app = project.app.model_copy(update={"tasks_dir": server.tasks_dir}) if server.tasks_dir else project.app
    return server, replace(project, app=app, judges=judges)
