"""Finds the run that `--replay` names, and hands each trial its recording."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from agentgauge.config.project import Project
from agentgauge.model.errors import UsageError
from agentgauge.model.options import RunOptions
from agentgauge.model.recording import Recording, Replay
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.trial import TrialRecord
from agentgauge.runner.setup import Executor
from agentgauge.store.locate import locate_run
from agentgauge.store.reader import RunFile
from agentgauge.support.pacing import in_thread

_HOW_TO_RECORD = "a run records the presets, openai_compatible, and agents that have a `gateway`"


def pin_replay(project: Project, options: RunOptions) -> tuple[RunOptions, str | None]:
    """The options with `replay` as a file, which later runs cannot displace, and the id of the run in it."""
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
        return options.overridden_by(RunOptions(replay=str(name))), run.manifest.id


class ReplayingExecutor:
    """Adds to each request the recording that it is to replay, wherever the trial then runs."""

    def __init__(self, executor: Executor, path: Path, *, offline: bool) -> None:
        self._executor, self._path, self._offline = executor, path, offline
        self._refused: set[tuple[str, int]] = set()

    @property
    def protections(self) -> Sequence[str]:
        return self._executor.protections

    async def close(self) -> None:
        await self._executor.close()

    async def run(self, request: TrialRequest) -> TrialRecord:
        name = request.task.id, request.repeat
        recording = (
            None if request.live or name in self._refused else await in_thread(lambda: self._load(request))
        )
        record = await self._executor.run(replace(request, replay=Replay(recording, self._offline)))
        replayed = record.trial.replay
        if replayed and replayed.divergence and replayed.divergence.reason == "not_continued":
            self._refused.add(name)
        return record

    def _load(self, request: TrialRequest) -> Recording | None:
        with RunFile(self._path) as run:
            attempts = run.attempts(request.task.id, request.recording or request.repeat)
            # After an error, the recording may end in the middle. The judge's fault leaves it whole.
            if attempts and (attempts[-1].counted or attempts[-1].judge_fault):
                return run.recording(attempts[-1]) or Recording()
        return None
