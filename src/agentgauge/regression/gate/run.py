"""Runs an agent until it is clear whether it regressed."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from agentgauge.config.project import Project
from agentgauge.model.errors import ExitCode, UsageError
from agentgauge.model.options import GateOptions, RunOptions
from agentgauge.model.run import BaselinePin, GateState, Manifest, PendingGate, RunStatus
from agentgauge.regression.gate.baseline import Baseline, line_up
from agentgauge.regression.gate.locate import (
    deepening_command,
    files_to_hide,
    find_baseline,
    pinned_baseline,
)
from agentgauge.regression.gate.procedure import Doubt
from agentgauge.regression.gate.result import BaselineInfo, GateResult, conclude
from agentgauge.regression.gate.source import GateSource
from agentgauge.runner.execution import Publish, Watcher, execute
from agentgauge.runner.planning import RunPlan, default_agent, plan_run
from agentgauge.runner.results import RunResult
from agentgauge.runner.resuming import plan_resume
from agentgauge.store.locate import all_runs, locate_run
from agentgauge.store.reader import RunFile

_CANDIDATE_ONLY = {"model", "provider", "label", "history", "junit", "otlp", "fail_under", "repeat"}


@dataclass(frozen=True)
class GatePlan:
    run: RunPlan
    options: GateOptions
    baseline: tuple[BaselinePin, Baseline] | RunPlan
    """A plan where the baseline has yet to be run."""


class GateOutcome(NamedTuple):
    result: GateResult
    run: RunResult | None


def plan_gate(project: Project, agent: str | None, options: RunOptions, gate: GateOptions) -> GatePlan:
    if bool(gate.baseline) == bool(gate.baseline_agent):
        raise UsageError("give one baseline: --baseline RUN|HISTORY, or --baseline-agent NAME")
    if gate.baseline and "baseline_repeat" in gate.model_fields_set:
        raise UsageError("--baseline-repeat is for --baseline-agent")
    if gate.baseline_agent and options.dry_run:
        raise UsageError("--dry-run runs no agent, so it cannot run --baseline-agent")
    if gate.quick and options.fail_under is not None:
        raise UsageError("--fail-under needs the pass rate of every task, and --quick skips the failing ones")
    agent = agent or ("noop" if options.dry_run else default_agent(project, options))
    hidden = [*options.hidden, *filter(None, [gate.summary])]
    if gate.baseline:
        pin, baseline = find_baseline(project, gate.baseline, agent)
        hidden += files_to_hide(project, gate.baseline, pin)
    plan = plan_run(project, agent, options.model_copy(update={"hidden": hidden}))
    if not gate.baseline_agent:
        return GatePlan(plan, gate, (pin, baseline))
    shared = options.without(*_CANDIDATE_ONLY).given
    shared["hidden"] = [*hidden, *filter(None, [options.history, options.junit])]
    live = plan_run(
        project, gate.baseline_agent, RunOptions.of(**shared, repeat=gate.baseline_repeat), plan.suite
    )
    live.manifest.baseline_for = PendingGate(
        agent=plan.manifest.agent, run_options=plan.manifest.options, options=gate
    )
    return GatePlan(plan, gate, live)


def plan_gate_resume(
    project: Project, run: str | None, agent: str | None, options: RunOptions, gate: GateOptions
) -> GatePlan:
    """Carry on with the given gate run, else the latest. It keeps its baseline."""
    path, stored = _gate_run(project, run, agent)
    state = stored.baseline_for or stored.gate
    assert state
    for name, value in gate.without("max_trials", "summary", "allow_uncompared").given.items():
        if value != getattr(state.options, name):
            raise UsageError(f"run {stored.id} cannot be resumed with another --{name.replace('_', '-')}")
    gate = state.options.overridden_by(gate)
    if isinstance(state, PendingGate):
        live = plan_resume(project, path, options.without(*_CANDIDATE_ONLY), command="gate")
        return GatePlan(plan_run(project, state.agent, state.run_options.overridden_by(options)), gate, live)
    assert state.baseline
    plan = plan_resume(project, path, options, command="gate")
    return GatePlan(plan, gate, (state.baseline, pinned_baseline(project, state.baseline, stored.agent)))


def _gate_run(project: Project, run: str | None, agent: str | None) -> tuple[Path, Manifest]:
    for path in [locate_run(run, project.results_dir)] if run else all_runs(project.results_dir):
        with RunFile(path) as stored:
            manifest = stored.manifest
        gated = (manifest.baseline_for or manifest).agent
        if manifest.resumed_by == "gate" and agent in (None, gated):
            return path, manifest
    wanted = f"a gate's run{f' of {agent}' if agent else ''}"
    raise UsageError(
        f"{run} is not {wanted}" if run else f"{project.results_dir} holds no {wanted[2:]} to resume"
    )


async def run_gate(plan: GatePlan, watcher: Watcher, publish: Publish) -> GateOutcome:
    if not isinstance(plan.baseline, RunPlan):
        resumed = plan.run.manifest.gate
        outcome = await _hold_against(
            plan, *plan.baseline, watcher, publish, resumed.baseline_usd if resumed else 0
        )
    else:
        live = await execute(plan.baseline, watcher=watcher, publish=publish)
        pin, baseline = find_baseline(plan.run.project, str(live.path), live.manifest.agent)
        if live.manifest.status is RunStatus.FINISHED and not watcher.interrupt.is_set():
            outcome = await _hold_against(
                plan, pin, baseline, watcher, publish, live.summary.usage.known_cost_usd
            )
        else:
            result = _unstarted(plan, _source(plan, baseline), pin, baseline, Doubt.UNFINISHED)
            result.next_commands = [f"agentgauge gate --resume {live.manifest.id}"]
            outcome = GateOutcome(result, None)
    if watcher.interrupt.is_set():
        outcome.result.exit_code = ExitCode.INTERRUPTED
    return outcome


def _source(plan: GatePlan, baseline: Baseline) -> GateSource:
    run, gate = plan.run, plan.options
    lineup = line_up(baseline, run.tasks, (task.id for task in run.suite.tasks))
    return GateSource(
        run.tasks, lineup, quick=gate.quick, repeat=run.options.repeat, max_trials=gate.max_trials
    )


def _info(pin: BaselinePin, baseline: Baseline, source: GateSource) -> BaselineInfo:
    trials = sum(len(record.baseline) for record in source.procedure.records.values())
    return BaselineInfo(
        source=pin.path, agent=baseline.agent, model=baseline.model, runs=baseline.runs, trials=trials
    )


def _unstarted(
    plan: GatePlan, source: GateSource, pin: BaselinePin, baseline: Baseline, doubt: Doubt
) -> GateResult:
    return conclude(source, plan.run.manifest.agent, _info(pin, baseline, source), {doubt})


async def _hold_against(
    plan: GatePlan, pin: BaselinePin, baseline: Baseline, watcher: Watcher, publish: Publish, spent_usd: float
) -> GateOutcome:
    for warning in baseline.warnings:
        watcher.warn(warning)
    run, source = plan.run, _source(plan, baseline)
    if not source.procedure.records or source.planned > source.max_trials:
        # No trial could lead to a pass, so none is paid for.
        doubt = Doubt.MAX_TRIALS if source.procedure.records else Doubt.NOTHING_COMPARED
        result = _unstarted(plan, source, pin, baseline, doubt)
        result.next_commands = _next_commands(plan, result, source, pin, baseline)
        return GateOutcome(result, None)
    run.manifest.planned = source.planned
    run.manifest.gate = state = GateState(
        options=plan.options,
        baseline=pin,
        baseline_usd=spent_usd,
        skipped=source.skipped,
        decision="inconclusive",
    )

    def decide(manifest: Manifest) -> GateResult:
        doubts = set() if manifest.status is RunStatus.FINISHED else {Doubt.UNFINISHED}
        return conclude(source, manifest.agent, _info(pin, baseline, source), doubts)

    def record_decision(manifest: Manifest) -> None:
        state.decision = decide(manifest).decision

    ended = await execute(run, source, watcher, spent_usd=spent_usd, on_end=record_decision, publish=publish)
    result = decide(ended.manifest)
    result.run, result.summary = ended.manifest.id, ended.summary
    result.trials = ended.summary.total + ended.summary.extra_trials
    result.next_commands = _next_commands(plan, result, source, pin, baseline)
    result.under_required_rate = ended.is_under(run.options.fail_under)
    if result.decision == "regressed" or result.under_required_rate:
        result.exit_code = ExitCode.FINDING
    elif result.decision == "pass":
        result.exit_code = ExitCode.DONE
    return GateOutcome(result, ended)


def _next_commands(
    plan: GatePlan, result: GateResult, source: GateSource, pin: BaselinePin, baseline: Baseline
) -> list[str]:
    doubts, gate = set(result.doubts), plan.options
    resume = f"agentgauge gate --resume {result.run}"
    commands = [resume] if result.run and doubts & {Doubt.UNFINISHED, Doubt.ERRORS} else []
    if result.run and Doubt.MAX_TRIALS in doubts:
        commands.append(f"{resume} --max-trials {2 * source.max_trials + 50}")
    if doubts & {Doubt.THIN_BASELINE, Doubt.NOTHING_COMPARED} or (
        result.run and Doubt.MAX_TRIALS in doubts and not gate.max_trials
    ):
        live = bool(gate.baseline_agent)
        commands.append(deepening_command(plan.run, pin, baseline, source.lineup, live=live))
    return commands
