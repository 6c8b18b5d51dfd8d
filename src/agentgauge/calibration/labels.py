"""People's labels of trials: how they are kept beside the runs, and read from a table."""

import contextlib
import fcntl
import time
from collections.abc import Iterable
from pathlib import Path

from pydantic import ValidationError

from agentgauge.model.base import Recorded
from agentgauge.model.errors import InvalidFileError, Problem, UsageError
from agentgauge.model.run import TrialRow
from agentgauge.model.trial import Trial
from agentgauge.store.reader import RunFile, TrialQuery
from agentgauge.support.output import nearest
from agentgauge.tasks.tables import Column, read_table

_SHOWN_PROBLEMS = 20
_COLUMNS = {
    "task": Column(
        [["task", "task id", "任务", "任务id"], ["id", "case id", "用例编号", "编号"]], required=True
    ),
    "label": Column([["label", "human label", "标注", "人工标注", "人工判定"]], required=True),
    "repeat": Column([["repeat", "重复", "次数"]]),
    "note": Column([["note", "notes", "comment", "备注"]]),
}
_WORDS = {
    **dict.fromkeys(["pass", "passed", "true", "yes", "1", "1.0", "通过", "正确", "是", "对"], True),
    **dict.fromkeys(
        ["fail", "failed", "false", "no", "0", "0.0", "不通过", "未通过", "失败", "错误", "否", "错"], False
    ),
}


class Label(Recorded):
    """A person's verdict on one trial."""

    task: str
    repeat: int
    started_at: float
    """Of the trial. It tells trials of different runs apart, and a rescore keeps it."""
    passed: bool | None
    """None takes an earlier label back."""
    note: str = ""
    labelled_at: float

    @classmethod
    def of(cls, trial: Trial | TrialRow, passed: bool | None, note: str = "") -> "Label":
        task, repeat, started_at = trial_key(trial)
        return cls(
            task=task, repeat=repeat, started_at=started_at, passed=passed, note=note, labelled_at=time.time()
        )


TrialKey = tuple[str, int, float]


def trial_key(trial: Trial | TrialRow | Label) -> TrialKey:
    return trial.task, trial.repeat, trial.started_at


class LabelStore:
    """The labels of one agent's trials. Lines are only ever added, and a trial's last one counts."""

    def __init__(self, results_dir: Path, agent: str) -> None:
        self.path = results_dir / agent / "labels.jsonl"

    def read(self) -> dict[TrialKey, Label]:
        """Of all the agent's runs. Look a trial up by its `trial_key`."""
        labels = {}
        try:
            with contextlib.suppress(FileNotFoundError), self.path.open("rb") as file:
                for line in file:
                    # A write that was cut short leaves part of a line.
                    with contextlib.suppress(ValidationError):
                        label = Label.model_validate_json(line.removeprefix(b"\xef\xbb\xbf"))
                        labels[trial_key(label)] = label
        except OSError as error:
            raise UsageError(f"{self.path}: cannot be read: {error.strerror}") from None
        return {key: label for key, label in labels.items() if label.passed is not None}

    def add(self, labels: Iterable[Label]) -> None:
        """Keeps those that say something new."""
        kept = {key: (label.passed, label.note) for key, label in self.read().items()}
        new = [label for label in labels if kept.get(trial_key(label)) != (label.passed, label.note)]
        if not new:
            return
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                file.seek(max(0, file.seek(0, 2) - 1))
                start = "" if file.read(1) in (b"", b"\n") else "\n"
                file.write((start + "".join(f"{label.model_dump_json()}\n" for label in new)).encode())
        except OSError as error:
            raise UsageError(f"{self.path}: cannot be written: {error.strerror}") from None


def read_labels(path: Path, run: RunFile, encoding: str = "utf-8") -> list[Label]:
    """The labels that a table gives to the run's trials. A row without a label is not labelled yet."""
    table = read_table(path, _COLUMNS, encoding)
    labels: dict[TrialKey, tuple[int, Label]] = {}
    problems = []
    for line, record in table.rows():
        cells = {name: record[place] for name, place in table.places.items()}
        try:
            if cells["label"]:
                label = Label.of(_trial(run, cells), _passed(cells["label"]), cells.get("note", ""))
                first, earlier = labels.setdefault(trial_key(label), (line, label))
                if earlier.passed != label.passed:
                    raise ValueError(f"line {first} gives this trial the opposite label")
        except ValueError as error:
            problems.append(Problem(path, line, str(error)))
        if len(problems) == _SHOWN_PROBLEMS:
            break
    if problems or not labels:
        raise InvalidFileError(problems or [Problem(path, None, "no row has a label")])
    return [label for _, label in labels.values()]


def _passed(cell: str) -> bool:
    if cell.lower() not in _WORDS:
        raise ValueError(f"the label {cell!r} is neither pass nor fail")
    return _WORDS[cell.lower()]


def _trial(run: RunFile, cells: dict[str, str]) -> TrialRow:
    task, repeat = cells["task"], cells.get("repeat", "").removesuffix(".0")
    trials = list(run.rows(TrialQuery(task=task)))
    if not trials:
        raise ValueError(f"the run has no trial of the task {task!r}; {nearest(task, run.tasks)}")
    if not repeat and len(trials) > 1:
        raise ValueError(f"the task {task!r} has {len(trials)} trials; say which in a `repeat` column")
    found = next((trial for trial in trials if repeat in ("", str(trial.repeat))), None)
    if found is None:
        raise ValueError(f"the task {task!r} has no repeat {repeat!r}; they are numbered from 1")
    return found
