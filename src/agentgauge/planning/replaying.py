"""Finds the run that `--replay` names, and hands each trial its recording."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from agentgauge.config.agents import ConfiguredAgent
from agentgauge.config.project import Project
from agentgauge.gateway.environment import ServedProvider
from agentgauge.llm.endpoint import UNKNOWN_ADDRESS, provider_endpoint
from agentgauge.llm.providers import find_provider
from agentgauge.model.errors import UsageError
from agentgauge.model.options import RunOptions
from agentgauge.model.recording import Recording, ReplaySource
from agentgauge.model.run import Manifest
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.settings import GatewayEntry
from agentgauge.model.trial import TrialRecord
from agentgauge.store.locate import locate_run
from agentgauge.store.reader import RunFile
from agentgauge.support.plugins import CONNECTORS
from agentgauge.trial.setup import Executor, RunSetup

_HOW_TO_RECORD = "a run records the presets, openai_compatible, and agents that have a `gateway`"


def pin_replay(project: Project, options: RunOptions) -> tuple[RunOptions, Manifest | None]:
    """Resolve `replay` to a file, so that later runs cannot change its meaning. Also gives its manifest."""
    if options.replay is None:
        if options.offline:
            raise UsageError("--offline needs --replay, which has the model's replies")
        return options, None
    path = project.path(options.replay)
    path = path if os.path.isfile(path) else locate_run(options.replay, project.results_dir)
    with RunFile(path) as run:
        if not run.has_recordings:
            raise UsageError(f"run {run.manifest.id} has no recordings to replay; {_HOW_TO_RECORD}")
        return options.overridden_by(RunOptions(replay=project.name_of(path))), run.manifest


def gateway_outline(providers: Sequence[ServedProvider]) -> list[GatewayEntry]:
    """The gateway settings that affect requests: CLIs behave differently with a custom base URL."""
    return [
        GatewayEntry(
            provider=each.name,
            base_url=each.endpoint.custom_url
            and each.url(UNKNOWN_ADDRESS, each.name).replace(f"/{each.name}", "", 1),
            api_key_env=each.endpoint.key_variable,
        )
        for each in providers
    ]


def as_recorded(configured: ConfiguredAgent, earlier: Manifest) -> ConfiguredAgent:
    """Use the recorded run's providers. A preset picks its provider by API key, and offline has none."""
    entry = configured.entry.use()
    is_same = configured.connector == earlier.connector and entry.gateway is None
    if not (is_same and CONNECTORS.find(configured.connector).picks_provider):
        return configured
    providers = (find_provider(each.provider) for each in earlier.gateway if each.provider)
    if any(provider_endpoint(provider).key for provider in providers):
        return configured
    entry = entry.model_copy(update={"gateway": earlier.gateway})
    return replace(configured, entry=replace(configured.entry, value=entry))


def with_start_up(setup: RunSetup, path: Path, *, offline: bool) -> RunSetup:
    """The set-up, with the recording that each copy of the agent's server is to replay as it starts."""
    if not setup.agent.server:
        return setup
    with RunFile(path) as run:
        return replace(setup, start_up=ReplaySource(run.start_up or Recording(), offline, is_same_agent=True))


class ReplayingExecutor:
    """Adds to each request the recording that it is to replay, wherever the trial then runs."""

    def __init__(self, executor: Executor, path: Path, *, offline: bool, agent_version: str | None) -> None:
        from agentgauge.replay.recorded_run import RecordedRun  # a run that only records starts sooner

        self._executor, self._run, self._offline = executor, RunFile(path), offline
        self._recorded = RecordedRun(self._run)
        self._is_same_agent = agent_version is not None and agent_version == self._run.manifest.agent_version
        self._refused: set[tuple[str, int]] = set()

    @property
    def protections(self) -> Sequence[str]:
        return self._executor.protections

    async def close(self) -> None:
        self._run.close()
        await self._executor.close()

    async def run(self, request: TrialRequest) -> TrialRecord:
        name = request.task.id, request.repeat
        source = ReplaySource(None, self._offline)
        if not (request.live or name in self._refused):
            recording, variation = await self._recorded.read(
                request.task.id, request.recording or request.repeat
            )
            source = ReplaySource(recording, self._offline, variation, self._is_same_agent)
        record = await self._executor.run(replace(request, replay=source))
        replayed = record.trial.replay
        if replayed and replayed.divergence and replayed.divergence.reason == "not_continued":
            self._refused.add(name)
        return record
