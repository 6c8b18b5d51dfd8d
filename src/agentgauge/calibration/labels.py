"""Reads people's labels of trials from a table."""

from pathlib import Path

from agentgauge.model.errors import InvalidFileError, Problem
from agentgauge.model.run import TrialRow
from agentgauge.store.labels import Label, TrialKey, trial_key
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
