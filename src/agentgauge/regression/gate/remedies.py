"""The commands that would settle an inconclusive gate."""

import shlex
from statistics import median_low

from agentgauge.model.gate import Doubt, GateVerdict
from agentgauge.model.options import GateOptions
from agentgauge.model.run import BaselinePin
from agentgauge.planning.plan import RunPlan
from agentgauge.regression.gate.baseline import Baseline
from agentgauge.regression.gate.source import GateSource
from agentgauge.regression.history import AGENT_OPTIONS, VARIABLE, agent_choices

_GOOD_DEPTH = 5  # baseline trials a task
_MORE_TRIALS = 50  # beyond twice the limit that was too low

_UNCOMPARED = {Doubt.UNCOMPARED_FAILURES, Doubt.EDITED_AND_FAILING}
_TOO_THIN = {Doubt.THIN_BASELINE, Doubt.MIN_DROP, Doubt.LIMIT_UNSETTLED}
_NEEDS_NEW_BASELINE = {
    *_UNCOMPARED,
    Doubt.NOTHING_COMPARED,
    Doubt.BASELINE_PASSED_NOTHING,
    Doubt.SCORING_CHANGED,
    Doubt.TRACES_LOST,
    Doubt.STALE_REPLIES,
    *_TOO_THIN,
}


def next_commands(
    verdict: GateVerdict,
    plan: RunPlan,
    gate: GateOptions,
    pin: BaselinePin,
    baseline: Baseline,
    source: GateSource,
) -> list[str]:
    doubts, commands = set(verdict.doubts), []
    resume = f"agentgauge gate --resume {verdict.run}"
    # A resumed run would not play the trials again that the judge failed to grade, nor a faulty task's.
    if verdict.run and doubts & {Doubt.UNFINISHED, Doubt.ERRORS} and Doubt.JUDGE_FAILED not in doubts:
        commands.append(_gate_again(plan, gate) if source.task_errors else resume)
    ran_out = verdict.run and Doubt.MAX_TRIALS in doubts
    if ran_out:
        commands.append(f"{resume} --max-trials {2 * (verdict.max_trials or 0) + _MORE_TRIALS}")
    if doubts & _UNCOMPARED:
        commands.append(f"{resume} --allow-uncompared")
    if doubts & {Doubt.NEVER_STARTED, Doubt.JUDGE_FAILED, Doubt.FILES_HIDDEN}:
        commands += [shlex.join(["agentgauge", "doctor", "--agent", verdict.agent]), _gate_again(plan, gate)]
    if plan.options.offline and doubts & {Doubt.DIVERGED, Doubt.THIN_BASELINE, Doubt.STALE_REPLIES}:
        commands.append(_gate_again(plan, gate))
    if Doubt.UNCLEAR_ANSWERS in doubts:
        stored = pin.path if pin.last_line is None else "BASELINE_RUN"
        commands.append(shlex.join(["agentgauge", "rescore", stored, "--judge", "PROVIDER/MODEL"]))
    # A limit that only the baseline has no values for.
    lacking = any(
        it.finding == "unknown" and it.now is not None and not it.tasks for it in verdict.measures.values()
    )
    # Another simulated user would have said other things, which no scoring can mend.
    if Doubt.SCORING_CHANGED in doubts and pin.last_line is None and "user" not in verdict.scoring_changes:
        commands.append(shlex.join(["agentgauge", "rescore", pin.path, *_flags(judge=plan.options.judge)]))
    elif doubts & _NEEDS_NEW_BASELINE or (doubts and lacking) or (ran_out and not gate.max_trials):
        depth = median_low([tally.trials for tally in source.lineup.compared.values()] or [0])
        too_thin = ran_out or doubts & _TOO_THIN
        repeat = max(_GOOD_DEPTH, 2 * depth if too_thin else depth)
        if gate.baseline_agent:
            commands.append(_gate_again(plan, gate.overridden_by(GateOptions(baseline_repeat=repeat))))
        else:
            commands.append(_run_baseline(plan, pin, baseline, repeat))
    return list(dict.fromkeys(commands))


def _gate_again(plan: RunPlan, gate: GateOptions) -> str:
    """The same gate, free to ask the model."""
    chosen = gate.without("max_trials", "summary").given
    flags = _flags(agent=plan.manifest.agent, **chosen)
    return shlex.join(
        ["agentgauge", "gate", *flags, *_choice_flags(agent_choices(plan.options)), *_shared_flags(plan)]
    )


def _run_baseline(plan: RunPlan, pin: BaselinePin, baseline: Baseline, repeat: int) -> str:
    """A `run` with the options that the baseline had."""
    flags = _flags(agent=baseline.agent or plan.manifest.agent, repeat=repeat)
    flags += _choice_flags(baseline.choices)
    history = _flags(history=None if pin.last_line is None else pin.path)
    return shlex.join(["agentgauge", "run", *flags, *_shared_flags(plan), *history])


def _choice_flags(choices: dict[str, str]) -> list[str]:
    # A history may come from anywhere, so it does not get to name other options.
    words = _flags(**{name: choices.get(name) for name in AGENT_OPTIONS})
    for key, value in choices.items():
        if key.startswith(VARIABLE):
            words += ["--var", f"{key.removeprefix(VARIABLE)}={value}"]
    return words


def _shared_flags(plan: RunPlan) -> list[str]:
    """The options that a baseline must have in common with the gate."""
    options = plan.options
    words = _flags(
        suite=options.suite, judge=options.judge, user_model=options.user_model, inject=options.inject
    )
    for flag, values in (("--task", options.tasks), ("--tag", options.tags)):
        words += [word for value in values for word in (flag, value)]
    return words


def _flags(**values: object) -> list[str]:
    words = []
    for name, value in values.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif value is not None and value is not False:
            words += [flag, f"{value:g}" if isinstance(value, float) else str(value)]
    return words
