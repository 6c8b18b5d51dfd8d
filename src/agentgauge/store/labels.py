"""People's labels of trials, kept beside an agent's runs."""

import contextlib
import time
from collections.abc import Iterable
from pathlib import Path

from pydantic import ValidationError

from agentgauge.model.base import Recorded
from agentgauge.model.errors import UsageError
from agentgauge.model.run import TrialRow
from agentgauge.model.trial import Trial
from agentgauge.support.output import append_lines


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
            append_lines(self.path, [label.model_dump_json() for label in new])
        except OSError as error:
            raise UsageError(f"{self.path}: cannot be written: {error.strerror}") from None
