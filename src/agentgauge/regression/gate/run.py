"""Plans a gate, and runs it: first the baseline agent if there is one, then the agent under test."""

from dataclasses import dataclass
from pathlib import Path

from agentgauge.config.project import Project
from agentgauge.llm.endpoint import keys_optional
from agentgauge.model.errors import ExitCode, UsageError
from agentgauge.model.gate import Doubt
from agentgauge.model.options import GateOptions, RunOptions
from agentgauge.model.run import BaselinePin, Manifest, PendingGate, RunStatus
from agentgauge.model.task import Task
from agentgauge.planning.plan import RunPlan, default_agent, plan_run
from agentgauge.planning.resuming import plan_resume
from agentgauge.regression.gate.baseline import Baseline
from agentgauge.regression.gate.execution import Gate, GateOutcome
from agentgauge.regression.gate.lineup import is_affected
from agentgauge.regression.gate.locate import baseline_source, find_baseline, pinned_baseline
from agentgauge.runner.execution import Publish, Watcher, execute
from agentgauge.store.locate import all_runs, locate_run
from agentgauge.store.reader import RunFile
from agentgauge.support.pacing import in_thread

_CANDIDATE_ONLY = {"model", "provider", "label", "history", "junit", "otlp", "fail_under", "repeat"}


@dataclass(frozen=True)
class GatePlan:
    run: RunPlan
    options: GateOptions
    baseline: tuple[BaselinePin, Baseline] | RunPlan
    """A plan where the baseline has yet to be run."""


def plan_gate(project: Project, agent: str | None, options: RunOptions, gate: GateOptions) -> GatePlan:
    if bool(gate.baseline) == bool(gate.baseline_agent):
        raise UsageError("give one baseline: --baseline RUN|HISTORY, or --baseline-agent NAME")
    if gate.baseline and "baseline_repeat" in gate.model_fields_set:
        raise UsageError("--baseline-repeat is for --baseline-agent")
    if gate.baseline_agent and options.dry_run:
        raise UsageError("--dry-run runs no agent, so it cannot run --baseline-agent")
    if gate.quick and options.fail_under is not None:
        raise UsageError("--fail-under needs the pass rate of every task, and --quick skips the failing ones")
    if options.offline and not (gate.replay and gate.baseline):
        raise UsageError("--offline needs --replay, and a run as --baseline")
    if gate.replay and gate.max_time_increase is not None:
        raise UsageError("--max-time-increase needs real latencies, and replayed trials have none")
    agent = agent or ("noop" if options.dry_run else default_agent(project, options))
    hidden = [*options.hidden, *filter(None, [gate.summary])]
    if gate.baseline:
        # A whole results folder is hidden, since its reports show what the checks expected.
        source = baseline_source(project, gate.baseline, agent)
        hidden.append(project.name_of(source))
    with keys_optional(options.offline):
        plan = plan_run(project, agent, options.without("offline").model_copy(update={"hidden": hidden}))
    if not gate.baseline_agent:
        pin, baseline = find_baseline(plan, source)
        if gate.replay:
            plan = _replaying(plan, pin, offline=options.offline)
        return GatePlan(plan, gate, (pin, baseline))
    shared = options.without(*_CANDIDATE_ONLY).given
    shared["hidden"] = [*hidden, *filter(None, [options.history, options.junit])]
    live = plan_run(
        project, gate.baseline_agent, RunOptions.of(**shared, repeat=gate.baseline_repeat), plan.suite
    )
    changes = plan.manifest.scoring.changes_since(live.manifest.scoring)
    if any(isinstance(task, Task) and is_affected(task, changes) for task in plan.tasks):
        raise UsageError(
            f"{agent} and {gate.baseline_agent} have different judges or simulated users; "
            "choose with --judge or --user-model"
        )
    live.manifest.baseline_for = PendingGate(
        agent=plan.manifest.agent, run_options=plan.manifest.options, options=gate
    )
    return GatePlan(plan, gate, live)


def _replaying(plan: RunPlan, pin: BaselinePin, *, offline: bool = False) -> RunPlan:
    """The same run, answered from the baseline. Which run that is depends on the plan."""
    if pin.last_line is not None:
        raise UsageError(
            f"{pin.path} is a history, which holds no recordings; "
            "for --replay give a run file, a run id or results/AGENT as --baseline"
        )
    options = plan.options.overridden_by(RunOptions.of(replay=pin.path, offline=offline or None))
    return plan_run(plan.project, plan.manifest.agent, options, plan.suite)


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
    return GatePlan(plan, gate, (state.baseline, pinned_baseline(plan, state.baseline)))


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
        gate = Gate(plan.run, plan.options, *plan.baseline)
        outcome = await gate.run(watcher, publish, resumed.baseline_usd if resumed else 0)
    else:
        live = await execute(plan.baseline, watcher=watcher, publish=publish)
        pin, baseline = find_baseline(plan.run, live.path)
        is_whole = live.manifest.status is RunStatus.FINISHED and not watcher.interrupt.is_set()
        run = plan.run
        if is_whole and plan.options.replay:
            run = await in_thread(lambda: _replaying(plan.run, pin))
        gate = Gate(run, plan.options, pin, baseline)
        if is_whole:
            outcome = await gate.run(watcher, publish, live.summary.usage.known_cost_usd)
        else:
            outcome = GateOutcome(gate.decide({Doubt.UNFINISHED}), None)
            # Its other doubts may only come of the trials that the baseline still lacks.
            outcome.result.doubts = [Doubt.UNFINISHED]
            outcome.result.next_commands = [f"agentgauge gate --resume {live.manifest.id}"]
    if watcher.interrupt.is_set():
        outcome.result.exit_code = ExitCode.INTERRUPTED
    return outcome
