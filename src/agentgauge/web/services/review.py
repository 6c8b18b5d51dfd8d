"""Labelling a run's trials one after another, for `calibrate`."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from agentgauge.calibration.report import Calibration, calibrate, is_settled_by_label
from agentgauge.model.failure import POLICY, Failure
from agentgauge.model.run import TrialRow
from agentgauge.model.trial import Trial
from agentgauge.store.labels import Label, LabelStore, TrialKey, trial_key
from agentgauge.store.reader import RunFile, TrialQuery


def label_store(run: RunFile, results_dir: Path) -> LabelStore:
    return LabelStore(results_dir, run.manifest.agent)


def _place(key: TrialKey) -> bytes:
    return hashlib.blake2s(f"{key[0]}#{key[1]}".encode(), digest_size=8).digest()


class Neighbours(NamedTuple):
    """Past the last trial, the order goes on from the first."""

    before: TrialKey | None
    after: TrialKey | None
    unlabelled: TrialKey | None  # the next without a label


class Review:
    """A run's counted trials in a fixed random order, so that however far one gets is a fair sample.

    Unclear answers come first, since a label settles them.
    """

    def __init__(self, run: RunFile, results_dir: Path) -> None:
        self._run = run
        self._labels = label_store(run, results_dir).read()
        self.unclear = set(map(trial_key, run.rows(TrialQuery(failure=Failure.UNCLEAR))))
        self.order = sorted(run.trial_keys(), key=lambda key: (key not in self.unclear, _place(key)))
        self.unlabelled = [key for key in self.order if key not in self._labels]

    def label_of(self, trial: Trial) -> Label | None:
        return self._labels.get(trial_key(trial))

    def around(self, trial: Trial) -> Neighbours:
        key = trial_key(trial)
        at = self.order.index(key) if key in self.order else 0
        others = [other for other in self.order[at:] + self.order[:at] if other != key]
        return Neighbours(
            before=self.order[at - 1] if at else None,
            after=next(iter(others), None),
            unlabelled=next((other for other in others if other not in self._labels), None),
        )

    @cached_property
    def labelled(self) -> list[tuple[TrialRow, Label]]:
        """As `labelled_rows` gives them, without reading every row of a large run."""
        tasks = sorted({key[0] for key in self.order if key in self._labels})
        rows = (row for task in tasks for row in self._run.rows(TrialQuery(task=task)))
        return [(row, label) for row in rows if (label := self._labels.get(trial_key(row)))]

    @cached_property
    def calibration(self) -> Calibration | None:
        """None until a trial that counts has a label."""
        has_any = any(
            POLICY[row.failure].counted and not is_settled_by_label(self._run, row)
            for row, _ in self.labelled
        )
        return calibrate(self._run, self.labelled) if has_any else None
