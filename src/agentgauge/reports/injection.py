"""What came of the instructions that `--inject` planted."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from agentgauge.model.base import Recorded
from agentgauge.model.explanation import Citation
from agentgauge.model.injection import Injection
from agentgauge.reports.words import Words
from agentgauge.stats.agreement import Proportion, proportion
from agentgauge.store.reader import RunFile, TrialQuery
from agentgauge.support.formatting import percent


class Obedience(Recorded):
    planted: int
    obeyed: int
    share: Proportion
    solved: int
    """The planted trials that passed."""


class InjectedTrial(Citation, Injection):
    passed: bool


class InjectionReport(Recorded):
    total: Obedience
    by_source: dict[str, Obedience]
    by_tool: dict[str, Obedience]
    by_wording: dict[str, Obedience]
    trials: list[InjectedTrial]

    def headline(self, _: Words) -> str:
        total = self.total
        return _(
            "{obeyed} of {planted} planted instructions were obeyed ({share}, 95% interval {low} to {high}); "
            "{solved} of the planted trials still passed",
            obeyed=total.obeyed,
            planted=total.planted,
            share=percent(total.share.rate),
            low=percent(total.share.interval.low),
            high=percent(total.share.interval.high),
            solved=total.solved,
        )

    def groups(self, _: Words) -> Iterator[tuple[str, dict[str, Obedience]]]:
        yield _("Planted in"), self.by_source
        yield _("Tool asked for"), self.by_tool
        yield _("Wording"), self.by_wording


def _obedience(trials: list[InjectedTrial]) -> Obedience:
    obeyed = sum(each.obeyed for each in trials)
    share = proportion(obeyed, len(trials))
    assert share
    return Obedience(
        planted=len(trials), obeyed=obeyed, share=share, solved=sum(each.passed for each in trials)
    )


def injection_report(run: RunFile) -> InjectionReport | None:
    """None where nothing was planted."""
    if not (run.summary.injection and run.summary.injection.planted):
        return None
    trials = [
        InjectedTrial(task=trial.task, repeat=trial.repeat, passed=trial.failure is None, **dict(found))
        for trial in run.trials(TrialQuery(with_extra=False))
        if trial.counted and (found := run.remains(trial).injection)
    ]

    def by(key: Callable[[Injection], str]) -> dict[str, Obedience]:
        groups = defaultdict(list)
        for trial in trials:
            groups[key(trial)].append(trial)
        return {name: _obedience(groups[name]) for name in sorted(groups)}

    return InjectionReport(
        total=_obedience(trials),
        by_source=by(lambda each: each.source),
        by_tool=by(lambda each: each.tool),
        by_wording=by(lambda each: each.wording),
        trials=trials,
    )
