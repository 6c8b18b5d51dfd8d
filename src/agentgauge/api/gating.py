"""Runs an agent until it is clear whether it regressed."""

from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import Field

from agentgauge.api.baselines import (
    BaselinePin,
    deepening_command,
    files_to_hide,
    find_baseline,
    pinned_baseline,
)
from agentgauge.api.exports import export
from agentgauge.api.options import MAX_REPEAT, Choices, RunOptions
from agentgauge.api.planning import RunPlan, default_agent, plan_run
from agentgauge.api.results import RunResult
from agentgauge.api.resuming import plan_resume
from agentgauge.api.runs import execute
from agentgauge.api.watching import Watcher
from agentgauge.config.project import Project
from agentgauge.model.errors import ExitCode, UsageError
from agentgauge.model.run import DECISION_OPTION, SKIPPED_OPTION, Manifest, RunStatus
from agentgauge.regression.gate.baseline import Baseline, line_up
from agentgauge.regression.gate.procedure import Doubt
from agentgauge.regression.gate.result import BaselineInfo, GateResult, conclude
from agentgauge.regression.gate.source import GateSource
from agentgauge.reports.gate_summary import write_gate_summary
from agentgauge.store.locate import all_runs, locate_run
from agentgauge.store.reader import RunFile
from agentgauge.support.output import replacing

# Keys of `Manifest.options`, for `--resume`.
_GATE = "gate"
_PIN = "gate_baseline"
_SPENT = "gate_baseline_usd"
_WAITING = "gate_waiting"  # in a live baseline: the agent and options of the run that is to follow it

_CANDIDATE_ONLY = {"model", "provider", "label", "history", "junit", "otlp", "fail_under", "repeat"}


class GateOptions(Choices):
    baseline: str | None = None
    """A history file, a run file, a run id or an agent's results folder."""
    baseline_agent: str | None = None
    baseline_repeat: int = Field(default=3, ge=1, le=MAX_REPEAT)
    quick: bool = False
    max_trials: int | None = Field(default=None, ge=1)
    summary: str | None = None
    """The file for a Markdown summary."""


@dataclass(frozen=True)
class GatePlan:
    run: RunPlan
    options: GateOptions
    baseline: tuple[BaselinePin, Baseline] | RunPlan
    """A plan where the baseline has yet to be run."""


@dataclass(frozen=True)
class GateOutcome:
    result: GateResult
    run: RunResult | None
    exit_code: ExitCode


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
    shared = options.model_dump(exclude_unset=True, exclude=_CANDIDATE_ONLY)
    shared["hidden"] = [*hidden, *filter(None, [options.history, options.junit])]
    live = plan_run(
        project, gate.baseline_agent, RunOptions.of(**shared, repeat=gate.baseline_repeat), plan.suite
    )
    live.manifest.options[_GATE] = gate.model_dump(exclude_unset=True)
    live.manifest.options[_WAITING] = {"agent": plan.manifest.agent, "options": plan.manifest.options}
    return GatePlan(plan, gate, live)


def plan_gate_resume(
    project: Project, run: str | None, agent: str | None, options: RunOptions, gate: GateOptions
) -> GatePlan:
    """Carry on with the given gate run, else the latest. It keeps its baseline."""
    path, stored = _gate_run(project, run, agent)
    kept, given = GateOptions.of(**stored.options[_GATE]), gate.model_dump(exclude_unset=True)
    for name in given.keys() - {"max_trials", "summary"}:
        if given[name] != getattr(kept, name):
            raise UsageError(f"run {stored.id} cannot be resumed with another --{name.replace('_', '-')}")
    gate = kept.model_copy(update=given)
    if waiting := stored.options.get(_WAITING):
        choices = options.model_dump(exclude_unset=True)
        live = plan_resume(
            project, path, RunOptions.of(**{k: choices[k] for k in choices.keys() - _CANDIDATE_ONLY})
        )
        return GatePlan(
            plan_run(project, waiting["agent"], RunOptions.of(**waiting["options"] | choices)), gate, live
        )
    pin = BaselinePin.model_validate(stored.options[_PIN])
    return GatePlan(
        plan_resume(project, path, options), gate, (pin, pinned_baseline(project, pin, stored.agent))
    )


def _gate_run(project: Project, run: str | None, agent: str | None) -> tuple[Path, Manifest]:
    for path in [locate_run(run, project.results_dir)] if run else all_runs(project.results_dir):
        with RunFile(path) as stored:
            manifest = stored.manifest
        gated = manifest.options.get(_WAITING, {}).get("agent", manifest.agent)
        if _GATE in manifest.options and agent in (None, gated):
            return path, manifest
    wanted = f"a gate's run{f' of {agent}' if agent else ''}"
    raise UsageError(
        f"{run} is not {wanted}" if run else f"{project.results_dir} holds no {wanted[2:]} to resume"
    )


async def run_gate(plan: GatePlan, watcher: Watcher | None = None) -> GateOutcome:
    watcher = watcher or Watcher()
    if not isinstance(plan.baseline, RunPlan):
        outcome = await _hold_against(plan, *plan.baseline, watcher, plan.run.manifest.options.get(_SPENT, 0))
    else:
        live = await execute(plan.baseline, watcher=watcher)
        pin, baseline = find_baseline(plan.run.project, str(live.path), live.manifest.agent)
        if live.manifest.status is RunStatus.FINISHED and not watcher.interrupt.is_set():
            outcome = await _hold_against(plan, pin, baseline, watcher, live.summary.usage.known_cost_usd)
        else:
            result = _unstarted(plan, _source(plan, baseline), pin, baseline, Doubt.UNFINISHED)
            result.next_commands = [f"agentgauge gate --resume {live.manifest.id}"]
            outcome = GateOutcome(result, None, ExitCode.INCONCLUSIVE)
    if plan.options.summary:
        path = plan.run.project.path(plan.options.summary)
        try:
            with replacing(path) as file:
                write_gate_summary(outcome.result, file)
        except OSError as error:
            watcher.warn(f"cannot write {path}: {error.strerror}")
    return replace(outcome, exit_code=ExitCode.INTERRUPTED) if watcher.interrupt.is_set() else outcome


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
    plan: GatePlan, pin: BaselinePin, baseline: Baseline, watcher: Watcher, spent_usd: float
) -> GateOutcome:
    for warning in baseline.warnings:
        watcher.warn(warning)
    run, source = plan.run, _source(plan, baseline)
    if not source.procedure.records or source.planned > source.max_trials:
        # No trial could lead to a pass, so none is paid for.
        doubt = Doubt.MAX_TRIALS if source.procedure.records else Doubt.NOTHING_COMPARED
        result = _unstarted(plan, source, pin, baseline, doubt)
        result.next_commands = _next_commands(plan, result, source, pin, baseline)
        return GateOutcome(result, None, ExitCode.INCONCLUSIVE)
    run.manifest.planned = source.planned
    run.manifest.options |= {
        _GATE: plan.options.model_dump(exclude_unset=True),
        _PIN: pin.model_dump(),
        _SPENT: spent_usd,
        SKIPPED_OPTION: source.skipped,
        DECISION_OPTION: "inconclusive",
    }

    def decide(manifest: Manifest) -> GateResult:
        doubts = set() if manifest.status is RunStatus.FINISHED else {Doubt.UNFINISHED}
        return conclude(source, manifest.agent, _info(pin, baseline, source), doubts)

    def record_decision(manifest: Manifest) -> None:
        manifest.options[DECISION_OPTION] = decide(manifest).decision

    ended = await execute(run, source, watcher, spent_usd=spent_usd, on_end=record_decision)
    await export(run.project, [ended], run.options, watcher)
    result = decide(ended.manifest)
    result.run, result.summary = ended.manifest.id, ended.summary
    result.trials = ended.summary.total + ended.summary.extra_trials
    result.next_commands = _next_commands(plan, result, source, pin, baseline)
    if result.decision == "regressed" or ended.exit_code(run.options.fail_under) is ExitCode.FINDING:
        return GateOutcome(result, ended, ExitCode.FINDING)
    return GateOutcome(result, ended, ExitCode.DONE if result.decision == "pass" else ExitCode.INCONCLUSIVE)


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
