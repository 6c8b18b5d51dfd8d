"""What the trials of one run share, built from the config and options as plain data that can be pickled."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from agentgauge.config.agents import BUNDLED, ConfiguredAgent
from agentgauge.config.project import Project
from agentgauge.model.connector import Connector
from agentgauge.model.options import RunOptions
from agentgauge.model.process import SandboxSettings
from agentgauge.model.redaction import Redactor, secrets_in
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.settings import Agent, Confinement, JudgeSettings, Price
from agentgauge.model.task import Rule, Task
from agentgauge.model.trial import TrialRecord
from agentgauge.support.digests import data_digest
from agentgauge.support.plugins import CONNECTORS
from agentgauge.tasks.suite import Suite


@dataclass(frozen=True, slots=True)
class RunSetup:
    agent: Agent
    sandbox: SandboxSettings
    judge: JudgeSettings | None = None
    timeout_sec: float | None = None
    keep: bool = False
    rules: Sequence[Rule] = ()
    hooks: Sequence[str] = ()
    evaluators: Sequence[str] = ()
    prices: Mapping[str, Price] = field(default_factory=dict)
    secrets: frozenset[str] = field(default=frozenset(), repr=False)

    def run_folder(self, run_id: str) -> Path:
        """Holds the sandboxes of one run."""
        return self.sandbox.work_dir / self.agent.name / run_id


class Executor(Protocol):
    """Where trials run: in this process, or on a cluster."""

    @property
    def protections(self) -> Sequence[str]: ...

    async def run(self, request: TrialRequest) -> TrialRecord: ...

    async def close(self) -> None: ...


# A value that no config names is taken for a key only when it is too long to be an ordinary word.
_SHORTEST_AMBIENT_SECRET = 16


def scoring_digest(setup: RunSetup) -> str:
    rules = [rule.model_dump(exclude_defaults=True) for rule in setup.rules]
    return data_digest([setup.judge and setup.judge.model, setup.hooks, setup.evaluators, rules])


def open_connector(
    project: Project, name: str, configured: ConfiguredAgent, options: RunOptions
) -> Connector:
    """For asking about the agent, which it does not reach; an executor makes its own."""
    entry = configured.entry.use()
    agent = Agent(
        name=name,
        connector=configured.connector,
        params=configured.params.use(),
        project_root=project.root,
        agent_id=entry.agent_id,
        model=options.model or entry.model_id,
        provider=options.provider,
        timeout_sec=entry.timeout_sec,
        bundled=name in BUNDLED and name not in project.agents,
    )
    return CONNECTORS.find(agent.connector)(agent)


def build_setup(
    project: Project, configured: ConfiguredAgent, options: RunOptions, suite: Suite, connector: Connector
) -> RunSetup:
    agent = connector.agent
    judge = project.judge(options.judge, configured)
    judge_settings = judge.use() if judge else None
    secrets = {*configured.params.secrets, *connector.secrets(), *(judge.secrets if judge else ())}
    if judge_settings and judge_settings.api_key_env:
        secrets.add(os.environ.get(judge_settings.api_key_env, ""))
    identity = [agent.connector, agent.params.model_dump(exclude_defaults=True), agent.timeout_sec]
    identity += [connector.model, connector.provider, connector.identity()]
    sandbox = SandboxSettings(
        kind=options.sandbox or project.app.sandbox,
        project_root=project.root,
        work_dir=project.work_dir,
        hidden=_hidden(project, options, suite),
        confinement=_confinement(project, configured.entry.use().confinement),
        access=connector.access(),
        check_python=_check_python(project),
        image=project.app.image,
        trusted=agent.bundled and suite.bundled,
    )
    return RunSetup(
        # Redacted, since a key that was rotated does not make another agent.
        agent=replace(agent, digest=data_digest(Redactor(secrets).data(identity))),
        sandbox=sandbox,
        judge=judge_settings,
        timeout_sec=options.timeout,
        keep=options.keep,
        rules=project.app.security,
        hooks=project.app.hooks,
        evaluators=project.app.evaluators,
        prices=project.app.prices,
        secrets=frozenset(secrets.union(_ambient_secrets())),
    )


def _ambient_secrets() -> Iterable[str]:
    proxies = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
    yield from secrets_in(proxies)
    for secret in secrets_in(os.environ):
        if len(secret) >= _SHORTEST_AMBIENT_SECRET and not secret.startswith(("/", "http")):
            yield secret


def _check_python(project: Project) -> str | None:
    named = project.app.check_python
    if not named or "/" not in named:
        return named
    # Not resolved: a virtual environment's interpreter is a link, and is another one once followed.
    return str(project.path(os.path.dirname(named)) / os.path.basename(named))


def _confinement(project: Project, own: Confinement | None) -> Confinement:
    shared = project.app.confinement
    paths = {
        key: [str(project.path(path)) for part in (shared, own) if part for path in getattr(part, key)]
        for key in ("read", "write", "deny")
    }
    return shared.model_copy(update=(own.model_dump(exclude_unset=True) if own else {}) | paths)


def _hidden(project: Project, options: RunOptions, suite: Suite) -> list[Path]:
    # A suite that holds the whole project holds the agent too, so then only its tasks are hidden.
    banks = [
        folder for folder in (suite.folder, project.tasks_dir) if not project.root.is_relative_to(folder)
    ]
    places = (task.folder.resolve() for task in suite.tasks)
    linked = [place for place in places if not any(map(place.is_relative_to, banks))]
    sources = [source for task in suite.tasks if isinstance(task, Task) for source in task.sources]
    named = [options.history, options.junit, options.otlp, *options.hidden]
    exports = [project.path(path) for path in named if path and "://" not in path]
    return list(
        dict.fromkeys([*banks, *linked, *sources, project.results_dir, *project.config_files, *exports])
    )
