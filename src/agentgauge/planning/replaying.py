"""Finds the run that `--replay` names, and hands each trial its recording."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from agentgauge.config.agents import ConfiguredAgent
from agentgauge.config.project import Project
from agentgauge.gateway.environment import ServedProvider
from agentgauge.model.errors import UsageError
from agentgauge.model.options import RunOptions
from agentgauge.model.recording import Recording, ReplaySource
from agentgauge.model.run import Manifest
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.settings import GatewayEntry
from agentgauge.model.trial import TrialRecord
from agentgauge.store.locate import locate_run
from agentgauge.store.reader import RunFile
from agentgauge.support.pacing import in_thread
from agentgauge.support.plugins import CONNECTORS
from agentgauge.trial.setup import Executor

_NOWHERE = "http://recorded.invalid"  # the real address may hold a key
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
        name = path.relative_to(project.root) if path.is_relative_to(project.root) else path
        return options.overridden_by(RunOptions(replay=str(name))), run.manifest


def gateway_outline(providers: Sequence[ServedProvider]) -> list[GatewayEntry]:
    """The gateway settings that affect requests: CLIs behave differently with a custom base URL."""
    return [
        GatewayEntry(
            provider=each.name,
            base_url=each.endpoint.custom_url
            and each.url(_NOWHERE, each.name).replace(f"/{each.name}", "", 1),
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
    entry = entry.model_copy(update={"gateway": earlier.gateway})
    return replace(configured, entry=replace(configured.entry, value=entry))


class ReplayingExecutor:
    """Adds to each request the recording that it is to replay, wherever the trial then runs."""

    def __init__(self, executor: Executor, path: Path, *, offline: bool) -> None:
        self._executor, self._run, self._offline = executor, RunFile(path), offline
        self._reading = asyncio.Lock()
        self._refused: set[tuple[str, int]] = set()

    @property
    def protections(self) -> Sequence[str]:
        return self._executor.protections

    async def close(self) -> None:
        self._run.close()
        await self._executor.close()

    async def run(self, request: TrialRequest) -> TrialRecord:
        name = request.task.id, request.repeat
        recording = None
        if not (request.live or name in self._refused):
            async with self._reading:
                recording = await in_thread(lambda: self._load(request))
        record = await self._executor.run(replace(request, replay=ReplaySource(recording, self._offline)))
        replayed = record.trial.replay
        if replayed and replayed.divergence and replayed.divergence.reason == "not_continued":
            self._refused.add(name)
        return record

    def _load(self, request: TrialRequest) -> Recording | None:
        attempts = self._run.attempts(request.task.id, request.recording or request.repeat)
        # An error may have truncated the recording, unless it was the judge that failed.
        if attempts and (attempts[-1].counted or attempts[-1].judge_fault):
            return self._run.recording(attempts[-1]) or Recording()
        return None
