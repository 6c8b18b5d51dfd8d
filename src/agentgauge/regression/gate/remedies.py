"""The commands that would settle an inconclusive gate."""

import shlex
from statistics import median_low

from agentgauge.model.gate import Doubt, GateVerdict
from agentgauge.model.options import GateOptions
from agentgauge.model.run import BaselinePin
from agentgauge.regression.gate.baseline import Baseline
from agentgauge.regression.gate.lineup import Lineup
from agentgauge.regression.history import AGENT_OPTIONS, agent_choices
from agentgauge.runner.planning import RunPlan

_GOOD_DEPTH = 5  # baseline trials a task
_MORE_TRIALS = 50  # beyond twice the limit that was too low

_UNCOMPARED = {Doubt.UNCOMPARED_FAILURES, Doubt.EDITED_AND_FAILING}
_NEEDS_NEW_BASELINE = {
    *_UNCOMPARED,
    Doubt.THIN_BASELINE,
    Doubt.NOTHING_COMPARED,
    Doubt.BASELINE_PASSED_NOTHING,
    Doubt.SCORING_CHANGED,
    Doubt.TRACES_LOST,
}


def next_commands(
    verdict: GateVerdict,
    plan: RunPlan,
    gate: GateOptions,
    pin: BaselinePin,
    baseline: Baseline,
    lineup: Lineup,
) -> list[str]:
    doubts, commands = set(verdict.doubts), []
    resume = f"agentgauge gate --resume {verdict.run}"
    if verdict.run and doubts & {Doubt.UNFINISHED, Doubt.ERRORS}:
        commands.append(resume)
    ran_out = verdict.run and Doubt.MAX_TRIALS in doubts
    if ran_out:
        commands.append(f"{resume} --max-trials {2 * (verdict.max_trials or 0) + _MORE_TRIALS}")
    if doubts & _UNCOMPARED:
        commands.append(f"{resume} --allow-uncompared")
    if doubts & {Doubt.NEVER_STARTED, Doubt.JUDGE_FAILED}:
        commands.append(shlex.join(["agentgauge", "doctor", "--agent", verdict.agent]))
    if Doubt.SCORING_CHANGED in doubts and pin.last_line is None:
        commands.append(shlex.join(["agentgauge", "rescore", pin.path, *_flags(judge=plan.options.judge)]))
    elif doubts & _NEEDS_NEW_BASELINE or (ran_out and not gate.max_trials):
        depth = median_low([tally.trials for tally in lineup.compared.values()] or [0])
        too_thin = ran_out or Doubt.THIN_BASELINE in doubts
        repeat = max(_GOOD_DEPTH, 2 * depth if too_thin else depth)
        commands.append(_new_baseline(plan, gate, pin, baseline, repeat))
    return commands


def _new_baseline(plan: RunPlan, gate: GateOptions, pin: BaselinePin, baseline: Baseline, repeat: int) -> str:
    """A `run` of the agent as it was in the baseline, or where the gate ran that itself, the gate again."""
    agent, options = plan.manifest.agent, plan.options
    if gate.baseline_agent:
        words = ["gate", *_flags(agent=agent, baseline_agent=gate.baseline_agent, baseline_repeat=repeat)]
        words += _flags(**agent_choices(plan.manifest))
    else:
        words = ["run", *_flags(agent=baseline.agent or agent, repeat=repeat)]
        # A history may come from anywhere, so it does not get to name other options.
        words += _flags(**{name: baseline.choices.get(name) for name in AGENT_OPTIONS})
    words += _flags(suite=options.suite, judge=options.judge)
    for flag, values in (("--task", options.tasks), ("--tag", options.tags)):
        words += [word for value in values for word in (flag, value)]
    if pin.last_line is not None:
        words += ["--history", pin.path]
    return shlex.join(["agentgauge", *words])


def _flags(**values: object) -> list[str]:
    given = {name.replace("_", "-"): value for name, value in values.items() if value is not None}
    return [word for name, value in given.items() for word in (f"--{name}", str(value))]
