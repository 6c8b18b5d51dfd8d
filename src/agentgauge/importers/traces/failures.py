"""Tasks from the trials of a run that failed, with their ids and their checks."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from agentgauge.config.project import Project
from agentgauge.importers.drafts import TaskDraft
from agentgauge.importers.traces.drafting import Replay
from agentgauge.importers.traces.reading import read_trial
from agentgauge.model.errors import UsageError
from agentgauge.model.task import Check, Task
from agentgauge.planning.plan import open_suite
from agentgauge.store.reader import RunFile, TrialQuery
from agentgauge.support.digests import data_digest

Entry = dict[str, Any]


class FailedTrials:
    """One task for each that has a trial which counted and did not pass."""

    def __init__(self, project: Project, run: RunFile) -> None:
        self._project, self._run = project, run
        self.left_out: dict[str, str] = {}  # by task, why
        suite = [] if run.manifest.recorded else open_suite(project, run.manifest.suite).tasks
        self._tasks = {task.id: task for task in suite if isinstance(task, Task)}

    def drafts(self, turn: int | None, *, keep_system_prompt: bool) -> Iterator[TaskDraft]:
        run, done, folders = self._run, set(), set()
        for trial in run.trials(TrialQuery(standing="not_passed")):
            if not trial.counted or trial.task in done:
                continue
            done.add(trial.task)
            try:
                checks, folder = self._checks(trial.task)
                replay = Replay(read_trial(run, trial), turn, run.path)
                if turn is None:
                    replay.take_whole()
                _require_same_test(replay, checks)
                files = {name: (folder / name).read_bytes() for name in _files_of(checks)}
            except (UsageError, OSError) as error:
                self.left_out[trial.task] = str(error).removeprefix(f"{run.path}: ")
                continue
            mocks = task.mocks if (task := self._tasks.get(trial.task)) else ()
            draft = replay.draft(trial.task, keep_system_prompt=keep_system_prompt, mocks=mocks)
            if run.manifest.recorded:
                rounds = len(draft.keys.get("prompt_files", "1"))
                checks = [each for check in checks for each in _for_each_round(check, rounds)]
            info = run.task(trial.task)
            keys = {"tags": info.tags if info else [], **draft.keys}
            draft = replace(draft, checks=checks or draft.checks, keys=keys, files={**draft.files, **files})
            if draft.folder_name.lower() in folders:
                draft = replace(draft, folder=f"{draft.folder_name[:50]}-{data_digest(trial.task)[:8]}")
            folders.add(draft.folder_name.lower())
            yield draft

    def _checks(self, name: str) -> tuple[list[Entry], Path]:
        """The task's checks, and the folder of their scripts."""
        if source := self._run.manifest.recorded:
            info = self._run.task(name)
            folder = self._project.path(source.checks_file or "").parent
            return [*(info.checks if info else ()), *source.checks], folder
        task = self._tasks.get(name)
        if task is None:
            raise UsageError("the suite no longer has this task")
        reads_files = any(each.reads_workspace and each.type != "python" for each in task.checks)
        if task.fixtures or task.tools or reads_files:
            raise UsageError("it needs its own files or tools; run it again with `run --failed`")
        return [check.model_dump(mode="json", exclude_unset=True) for check in task.checks], task.folder


def _require_same_test(replay: Replay, checks: list[Entry]) -> None:
    """The checks are taken unseen, so they must mean in the task what they meant in the recording."""
    advice = "import it alone with --task, and write its checks"
    if replay.lost_parts:
        raise UsageError(f"the user sent {replay.lost_parts[0]}, which the trace does not hold; {advice}")
    for recorded, name in replay.renamed_tools.items():
        if json.dumps(recorded) in json.dumps(checks):
            raise UsageError(f"a check names the tool {recorded}, which a task offers as {name}; {advice}")


def _files_of(checks: list[Entry]) -> Iterator[str]:
    for check in checks:
        script = check.get("script") or check.get("path")
        if script and str(check.get("type")).lower() == "python":
            yield script


def _for_each_round(check: Entry, rounds: int) -> list[Entry]:
    """`score` read every answer, and a task with prompts reads only the last."""
    check = {key.lower(): value for key, value in check.items()}
    kind = str(check.get("type")).lower()
    if rounds == 1 or check.get("round"):
        return [check]
    if kind == "answer_not_contains":
        return [check, *(check | {"round": number} for number in range(1, rounds))]
    if kind == "answer_judged" and check.get("scope", "answer") == "answer":
        return [check | {"scope": "conversation"}]
    if kind not in ("answer_contains", "answer_matches"):
        return [check]
    shared = {key: value for key, value in check.items() if key in Check.model_fields}
    own = {key: value for key, value in check.items() if key not in shared} | {"type": kind}
    wanted = check["value"] if isinstance(check["value"], list) else [check["value"]]
    return [
        {"id": kind}
        | shared
        | {"type": "answer_any", "value": [own | {"value": text, "round": n + 1} for n in range(rounds)]}
        for text in wanted
    ]
