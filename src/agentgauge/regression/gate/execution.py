"""Runs an agent against a baseline that is at hand, and stores the verdict with the run."""

from typing import NamedTuple

from agentgauge.model.errors import ExitCode
from agentgauge.model.gate import BaselineInfo, Doubt, GateEstimate, GateVerdict
from agentgauge.model.hiding import newly_hidden
from agentgauge.model.options import GateOptions
from agentgauge.model.run import BaselinePin, GateState, Manifest, RunStatus
from agentgauge.planning.plan import RunPlan
from agentgauge.regression.checks import check_credits, paired_changes
from agentgauge.regression.gate.baseline import Baseline
from agentgauge.regression.gate.lineup import line_up
from agentgauge.regression.gate.remedies import next_commands
from agentgauge.regression.gate.result import GateResult, conclude
from agentgauge.regression.gate.settings import GateSettings
from agentgauge.regression.gate.source import GateSource
from agentgauge.regression.history import has_traces
from agentgauge.runner.execution import Publish, Watcher, execute
from agentgauge.runner.results import RunResult
from agentgauge.store.reader import RunFile
from agentgauge.support.pacing import in_thread


class GateOutcome(NamedTuple):
    result: GateResult
    run: RunResult | None


class Gate:
    def __init__(self, plan: RunPlan, options: GateOptions, pin: BaselinePin, baseline: Baseline) -> None:
        self._plan, self._options, self._pin, self._baseline = plan, options, pin, baseline
        in_suite = (task.id for task in plan.suite.tasks)
        lineup, trials = line_up(baseline, plan.tasks, in_suite, plan.manifest.scoring), baseline.trials
        if "judge" in lineup.scoring_changes:
            trials = {task: [it._replace(process=None) for it in each] for task, each in trials.items()}
        self._source = GateSource(plan.tasks, lineup, trials, GateSettings.of(options, plan.options))
        self._estimate: GateEstimate | None = None

    async def run(self, watcher: Watcher, publish: Publish, spent_usd: float) -> GateOutcome:
        plan, source = self._plan, self._source
        for warning in self._baseline.warnings:
            watcher.warn(warning)
        # Where no trial could settle anything, none is paid for.
        is_blind = not any(any(record.baseline) for record in source.procedure.records.values())
        if is_blind or source.planned > source.max_trials:
            for problem in plan.problems:  # a run would have said these
                watcher.warn(str(problem))
            return GateOutcome(self.decide(set() if is_blind else {Doubt.MAX_TRIALS}), None)
        if not plan.options.offline:
            self._estimate = await in_thread(source.estimate)
        if self._estimate and not plan.resumed:
            watcher.estimated(self._estimate)
        plan.manifest.planned = source.planned
        plan.manifest.gate = state = GateState(
            options=self._options,
            baseline=self._pin,
            baseline_usd=spent_usd,
            skipped=source.skipped,
            decision="inconclusive",
        )

        def store_verdict(manifest: Manifest) -> None:
            with RunFile(plan.path) as stored:
                run = RunResult(plan.path, manifest, stored.summary)
                checks = paired_changes(self._baseline.checks, check_credits(stored), source.lineup.compared)
            state.result = GateVerdict(**dict(self.decide(self._doubts_about(run), run)) | {"checks": checks})
            state.decision = state.result.decision

        ended = await execute(
            plan, source, watcher, spent_usd=spent_usd, on_end=store_verdict, publish=publish
        )
        assert state.result
        return GateOutcome(GateResult(**dict(state.result), summary=ended.summary), ended)

    def _doubts_about(self, run: RunResult) -> set[Doubt]:
        summary = run.summary
        found = {
            Doubt.UNFINISHED: run.manifest.status is not RunStatus.FINISHED,
            Doubt.NOTHING_PLANTED: summary.injection is not None and not summary.injection.planted,
            Doubt.NEVER_STARTED: summary.never_started,
            Doubt.TRACES_LOST: self._baseline.traced and summary.counted > 0 and not has_traces(summary),
        }
        return {doubt for doubt, holds in found.items() if holds}

    def decide(self, doubts: set[Doubt], run: RunResult | None = None) -> GateResult:
        plan, baseline, source = self._plan, self._baseline, self._source
        info = BaselineInfo(
            source=self._pin.path,
            agent=baseline.agent,
            model=baseline.model,
            runs=baseline.runs,
            trials=sum(len(record.baseline) for record in source.procedure.records.values()),
        )
        hidden = newly_hidden(
            plan.manifest.hidden_files or {}, baseline.hidden_files, baseline.readable_files
        )
        result = conclude(source, plan.manifest.agent, info, doubts, hidden)
        result.estimate = self._estimate
        if run:
            result.run, result.trials = run.manifest.id, run.summary.total + run.summary.extra_trials
            result.under_required_rate = run.is_under(plan.options.fail_under)
        if result.under_required_rate:
            result.exit_code = ExitCode.FINDING
        result.next_commands = next_commands(result, plan, self._options, self._pin, baseline, source)
        return result
