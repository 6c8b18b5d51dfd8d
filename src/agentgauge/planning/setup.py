"""Builds a run's `RunSetup` from the config and the options."""

import json
import os
import re
import sys
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

from agentgauge.config.agents import BUNDLED, ConfiguredAgent
from agentgauge.config.project import Project
from agentgauge.config.reading import Deferred
from agentgauge.connectors.served import access_with_server, require_reachable
from agentgauge.gateway.environment import placeholder_variables, served_for, with_gateway_settings
from agentgauge.model.connector import Connector
from agentgauge.model.errors import UsageError
from agentgauge.model.injection import WORDINGS
from agentgauge.model.options import RunOptions
from agentgauge.model.process import Access, SandboxSettings
from agentgauge.model.redaction import Redactor, secrets_in
from agentgauge.model.settings import Agent, Confinement, JudgeSettings, ProgramSettings
from agentgauge.model.task import Task
from agentgauge.model.text import fill
from agentgauge.planning.data_suites import data_suites, files_of_suite
from agentgauge.planning.model_choice import named_swaps, with_model_swaps
from agentgauge.planning.source_repositories import repository_answers
from agentgauge.sandbox.grants import find_own_files
from agentgauge.support.digests import data_digest
from agentgauge.support.plugins import CONNECTORS
from agentgauge.tasks.suite import Suite
from agentgauge.trial.setup import RunSetup, ScoringSetup

# A value that the config does not name counts as a key only if it is longer than an ordinary word.
_SHORTEST_AMBIENT_SECRET = 16
_KEY_FILE_VARIABLE = re.compile(r"CREDENTIALS|KUBECONFIG|(?:KEY|TOKEN|SECRET|PASSWORD|CERT)_?(?:FILE|PATH)$")


def scoring_digest(setup: ScoringSetup) -> str:
    """Digest of the judge's model and the rules, as 0.1.0 computed it: its runs have no `scoring_parts`."""
    rules = [rule.model_dump(exclude_defaults=True) for rule in setup.rules]
    scoring = [setup.judge and setup.judge.model, setup.hooks, setup.evaluators, rules]
    return data_digest(scoring if setup.grade_process else [*scoring, "no rubric"])


def open_connector(
    project: Project, name: str, configured: ConfiguredAgent, options: RunOptions
) -> Connector:
    """A connector instance for planning. Executors create their own to run the agent."""
    entry = configured.entry.use()
    agent = Agent(
        name=name,
        connector=configured.connector,
        params=configured.params.use(),
        project_root=project.root,
        agent_id=entry.agent_id,
        model=entry.model_id if named_swaps(options.model) else options.model or entry.model_id,
        provider=options.provider,
        timeout_sec=entry.timeout_sec,
        version=entry.version,
        gateway=entry.gateway,
        server=entry.server,
        http=entry.http,
        volatile=entry.volatile,
        bundled=name in BUNDLED and name not in project.agents,
    )
    connector = CONNECTORS.find(agent.connector)(agent)
    require_reachable(connector)
    return connector


def scoring_setup(
    project: Project,
    options: RunOptions,
    suite: Suite,
    configured: ConfiguredAgent | None,
    agent_files: Iterable[Path] = (),
) -> ScoringSetup:
    """Takes only the judge from the agent's entry, so that its keys and programs need not be there."""
    judge = project.judge(options.judge, configured)
    secrets = frozenset([*_secrets_of(judge), *_ambient_secrets()])
    answers = _answer_files(project, suite)
    needed = [project.root, project.work_dir, Path(sys.prefix), *agent_files]
    confinement = _confinement(project, None, [])
    tasks = [task for task in suite.tasks if isinstance(task, Task)]
    repositories = repository_answers(tasks, needed, list(map(Path, confinement.read)))
    sandbox = SandboxSettings(
        kind=options.sandbox or project.app.sandbox,
        project_root=project.root,
        work_dir=project.work_dir,
        hidden=[
            *answers,
            *repositories,
            project.results_dir,
            *project.config_files,
            *_exports(project, options),
        ],
        confinement=confinement,
        access=Access(),
        check_python=_check_python(project),
        image=project.app.image,
        trusted=suite.bundled,
        originals=[*answers, *project.config_files, project.root / ".env"],
        other_suites=[file for files in data_suites(project, declared_only=True).values() for file in files],
        keys=secrets,
    )
    return ScoringSetup(
        sandbox=_with_grants(sandbox, project, suite),
        judge=judge.use() if judge else None,
        keep=options.keep,
        rules=project.app.security,
        hooks=project.app.hooks,
        evaluators=project.app.evaluators,
        prices=project.app.prices,
        requests_per_minute=project.app.requests_per_minute,
        secrets=secrets,
        grade_process=project.app.rubric,
    )


def build_setup(
    project: Project, configured: ConfiguredAgent, options: RunOptions, suite: Suite, connector: Connector
) -> RunSetup:
    agent, access = connector.agent, access_with_server(connector)
    scoring = scoring_setup(project, options, suite, configured, access.files)
    has_users = connector.listens and any(isinstance(task, Task) and task.user for task in suite.tasks)
    user = project.judge(options.user_model or options.judge, configured)
    user = user if has_users else None
    secrets = {*configured.params.secrets, *connector.secrets(), *_secrets_of(user)}
    identity = [agent.connector, agent.params.model_dump(exclude_defaults=True), agent.timeout_sec]
    if agent.server:
        secrets.update(configured.entry.secrets, secrets_in(agent.server.env))
        identity.append(agent.server.model_dump(include=set(ProgramSettings.model_fields)))
    identity += [connector.model, connector.provider, connector.identity()]
    gateway = with_model_swaps(
        served_for(connector, needs_keys=not options.offline), connector, options.model
    )
    identity += [served.model_swaps for served in gateway if served.model_swaps]
    secrets = {secret for secret in secrets if "{gateway_" not in secret}
    secrets.update(served.endpoint.key for served in gateway if served.endpoint.key)
    if agent.http is not None:
        identity.append(agent.http)
        _require_confined(agent, access, scoring.sandbox.kind)
    if agent.gateway:
        identity += [[served.name, served.endpoint.custom_url] for served in gateway]
    # Redacted, so that rotating a key does not change the agent's digest.
    identity = Redactor(secrets).data(identity)
    secrets |= scoring.secrets
    confinement = _confinement(project, configured.entry.use().confinement, _key_files(connector))
    sandbox = replace(
        scoring.sandbox,
        confinement=confinement if agent.http is None else confinement.model_copy(update={"network": False}),
        access=replace(access, variables=[*access.variables, *placeholder_variables(gateway)]),
        trusted=agent.bundled and suite.bundled,
        keys=frozenset(secrets),
        cache=project.results_dir / ".cache" / f"{agent.name}.json",
    )
    sandbox = _with_grants(sandbox, project, suite)
    own_files = find_own_files(sandbox)
    config = json.dumps([identity, agent.version, sandbox.confinement.network], sort_keys=True, default=str)
    scoring = replace(
        scoring, sandbox=replace(sandbox, own_files=own_files), secrets=sandbox.keys | own_files.keys
    )
    return RunSetup(
        **vars(scoring),
        agent=replace(with_gateway_settings(connector, gateway), digest=data_digest(identity)),
        user=user.use() if user else None,
        timeout_sec=options.timeout,
        gateway=gateway,
        injections=(project.app.injections or WORDINGS) if options.inject else {},
        is_remote=connector.is_remote,
        config_digest=data_digest(config.replace(json.dumps(str(project.root))[1:-1], "{project_root}")),
    )


def _require_confined(agent: Agent, access: Access, sandbox: str) -> None:
    """Only a sandbox keeps an agent from going round the proxy, to a host that is to be mocked."""
    if not access.programs:
        raise UsageError(
            f"agent {agent.name!r}: `http` needs a program or a `server` that agentgauge starts, "
            "since nothing else can be kept from the network"
        )
    if sandbox == "none":
        raise UsageError(
            f"agent {agent.name!r}: `http` needs a sandbox, or a client could go round the proxy; "
            "use --sandbox native or --sandbox container"
        )


def _secrets_of(model: Deferred[JudgeSettings] | None) -> Iterable[str]:
    return filter(None, [*model.secrets, os.environ.get(model.use().api_key_env or "")]) if model else ()


def _ambient_secrets() -> Iterable[str]:
    """The keys in the environment that no config names."""
    proxies = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
    yield from secrets_in(proxies)
    for secret in secrets_in(os.environ):
        if len(secret) >= _SHORTEST_AMBIENT_SECRET and not secret.startswith(("/", "http")):
            yield secret


def _check_python(project: Project) -> str | None:
    named = project.app.check_python
    if not named or "/" not in named:
        return named
    # Not resolved: following the link of a virtual environment's interpreter would leave it.
    return str(project.path(os.path.dirname(named)) / os.path.basename(named))


def _key_files(connector: Connector) -> list[str]:
    """The key files that the agent's `env` hands to it, which must not be hidden for holding keys."""
    named = (value for name, value in connector.env.items() if _KEY_FILE_VARIABLE.search(name))
    paths = (fill(value, {"project_root": str(connector.agent.project_root)}) for value in named)
    return [path for path in paths if os.path.isabs(path) and os.path.isfile(path)]


def _confinement(project: Project, own: Confinement | None, key_files: list[str]) -> Confinement:
    """The project's confinement with the agent's added, and its paths resolved."""
    shared = project.app.confinement
    paths = {
        key: [str(project.path(path)) for part in (shared, own) if part for path in getattr(part, key)]
        for key in ("read", "write", "deny")
    }
    paths["read"] += key_files
    return shared.model_copy(update=(own.model_dump(exclude_unset=True) if own else {}) | paths)


def _answer_files(project: Project, suite: Suite) -> list[Path]:
    """The folders of tasks, and the files that tasks were read or imported from."""
    # A suite that holds the whole project holds the agent too, so then only its tasks are hidden.
    suites = [
        folder for folder in (suite.folder, project.tasks_dir) if not project.root.is_relative_to(folder)
    ]
    folders = dict.fromkeys(task.folder for task in suite.tasks)
    # Most tasks lie beside many others, plainly within their suite.
    is_plain = cache(lambda group: group == group.resolve() and any(map(group.is_relative_to, suites)))
    places = [folder.resolve() for folder in folders if not is_plain(folder.parent) or folder.is_symlink()]
    linked = [place for place in places if not any(map(place.is_relative_to, suites))]
    sources = [source for task in suite.tasks if isinstance(task, Task) for source in task.sources]
    return list(
        dict.fromkeys([*(file for path in suites for file in files_of_suite(path)), *linked, *sources])
    )


def _with_grants(sandbox: SandboxSettings, project: Project, suite: Suite) -> SandboxSettings:
    """Uncovers what `confinement.read` names of the config, and of the project's tasks if unused."""
    granted = set(map(Path, sandbox.confinement.read))
    grantable = {*project.config_files, project.tasks_dir} - {suite.folder}
    holders = {folder for path in granted for folder in path.parents}

    def still_hidden(path: Path) -> list[Path]:
        if path in holders and path.is_dir():
            return [part for entry in path.iterdir() for part in still_hidden(entry)]
        return [] if path in granted else [path]

    hidden = [
        part for path in sandbox.hidden for part in (still_hidden(path) if path in grantable else [path])
    ]
    return replace(sandbox, hidden=hidden)


def _exports(project: Project, options: RunOptions) -> list[Path]:
    named = [options.history, options.junit, options.otlp, options.replay, *options.hidden]
    return [project.path(path) for path in named if path and "://" not in path]
