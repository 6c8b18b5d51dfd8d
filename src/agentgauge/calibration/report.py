"""Counts where a run's verdicts and people's labels agree."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from agentgauge.calibration.consistency import Consistency, TrialName
from agentgauge.model.base import Recorded
from agentgauge.model.errors import UsageError
from agentgauge.model.failure import POLICY, Failure
from agentgauge.model.reason import Explained, joined
from agentgauge.model.run import Summary, TrialRow
from agentgauge.model.score import Verdict
from agentgauge.model.text import task_name
from agentgauge.model.trial import Trial
from agentgauge.stats.agreement import Confusion, Proportion, proportion
from agentgauge.stats.intervals import Interval
from agentgauge.store.labels import Label, trial_key
from agentgauge.store.reader import RunFile


class Disagreement(TrialName, Explained):
    explained = ("detail",)

    title: str = ""
    """The task's. For a table's row, its question."""
    verdict: Verdict
    label: Literal["pass", "fail"]
    detail: str
    """Why the checks decided so."""
    note: str
    """The label's."""

    @property
    def name(self) -> str:
        return task_name(self.task, self.title)


class Calibration(Recorded):
    """A run's verdicts against people's labels. A partial verdict counts as a fail."""

    run: str
    judge: str | None
    labelled: int
    """Trials with both a label and a verdict."""
    labelled_errors: int
    """Labelled trials that ended in an error, which are left out."""
    labelled_unclear: int
    """Labelled unclear answers. They have no verdict, so only the corrected pass rate counts them."""
    agreement: float | None
    agreement_interval: Interval | None
    kappa: float | None
    false_passes: int
    false_pass_rate: Proportion | None
    """Of the trials that people failed."""
    false_fails: int
    false_fail_rate: Proportion | None
    """Of the trials that people passed."""
    pass_rate: float | None
    corrected_pass_rate: Proportion | None
    """None unless some passes and some fails are labelled."""
    disagreements: list[Disagreement]
    consistency: Consistency | None = None
    """Only where the judge was asked again."""


def labelled_rows(run: RunFile, labels: Iterable[Label]) -> list[tuple[TrialRow, Label]]:
    """The run's trials that have one of the labels, which may be of other runs too."""
    by_trial = {trial_key(label): label for label in labels}
    return [(row, label) for row in run.rows() if (label := by_trial.get(trial_key(row)))]


def trial_of(run: RunFile, row: TrialRow) -> Trial:
    return run.attempts(row.task, row.repeat)[-1]


def is_settled_by_label(run: RunFile, row: TrialRow) -> bool:
    """Such a verdict agrees with its label, and says nothing about the checks."""
    is_rescored = run.manifest.rescored_from is not None
    return is_rescored and any(check.labelled for check in trial_of(run, row).dimensions.outcome.checks)


def calibrate(run: RunFile, labelled: list[tuple[TrialRow, Label]]) -> Calibration:
    counted = [(row, label) for row, label in labelled if POLICY[row.failure].counted]
    usable = [(row, label) for row, label in counted if not is_settled_by_label(run, row)]
    if not usable:
        cause = "every labelled trial ended in an error" if labelled else "no trial has a label"
        cause = "every label settled its own trial's verdict" if counted else cause
        raise UsageError(f"in run {run.manifest.id}, {cause}; give a table of labels with --labels FILE")
    pairs = [(row, label) for row, label in usable if row.failure is not Failure.UNCLEAR]
    table, summary = _confusion(pairs), run.summary
    agreement = proportion(table.true_passes + table.true_fails, len(pairs))
    return Calibration(
        run=run.manifest.id,
        judge=run.manifest.judge,
        labelled=len(pairs),
        labelled_errors=len(labelled) - len(counted),
        labelled_unclear=len(usable) - len(pairs),
        agreement=agreement.rate if agreement else None,
        agreement_interval=agreement.interval if agreement else None,
        kappa=table.kappa,
        false_passes=table.false_passes,
        false_pass_rate=proportion(table.false_passes, table.false_passes + table.true_fails),
        false_fails=table.false_fails,
        false_fail_rate=proportion(table.false_fails, table.false_fails + table.true_passes),
        pass_rate=summary.pass_rate,
        corrected_pass_rate=_corrected_pass_rate(summary, usable),
        disagreements=[
            _disagreement(run, trial_of(run, row), label)
            for row, label in pairs
            if (row.verdict is Verdict.PASS) != label.passed
        ],
    )


def _corrected_pass_rate(summary: Summary, pairs: list[tuple[TrialRow, Label]]) -> Proportion | None:
    """Review takes unclear answers first, so their labels must not stand for the other failures."""
    planned = [(row, label) for row, label in pairs if not row.extra]
    unclear = [bool(label.passed) for row, label in planned if row.failure is Failure.UNCLEAR]
    apart = summary.unclear if unclear else 0
    rest = _confusion([(row, label) for row, label in planned if row.failure is not Failure.UNCLEAR])
    fails = summary.counted - summary.passed - apart
    return rest.corrected_pass_rate(summary.passed, fails, (apart, sum(unclear), len(unclear)))


def _confusion(pairs: list[tuple[TrialRow, Label]]) -> Confusion:
    counts = Counter((row.verdict is Verdict.PASS, label.passed) for row, label in pairs)
    return Confusion(counts[True, True], counts[True, False], counts[False, True], counts[False, False])


def _disagreement(run: RunFile, trial: Trial, label: Label) -> Disagreement:
    reasons = (check.detail for check in trial.dimensions.outcome.checks)
    return Disagreement(
        task=trial.task,
        repeat=trial.repeat,
        title=info.title if (info := run.task(trial.task)) else "",
        verdict=trial.verdict,
        label="pass" if label.passed else "fail",
        detail=trial.detail or joined(reasons, "{first}; {second}"),
        note=label.note,
    )
