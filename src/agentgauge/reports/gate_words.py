"""The gate's answer in words, for the terminal, the reports and the console alike."""

from collections.abc import Iterator

from agentgauge.model.gate import Doubt, GateReplay, GateVerdict, GeneralDrop, TaskEvidence
from agentgauge.model.tally import TaskTally
from agentgauge.reports.gate_measures import measure_rows as measure_rows
from agentgauge.reports.gate_measures import unknown_causes
from agentgauge.reports.words import ENGLISH, Words
from agentgauge.support.formatting import percent, score
from agentgauge.support.output import listed

MOST_LISTED = 50


def sentences(result: GateVerdict, _: Words = ENGLISH) -> Iterator[str]:
    """The baseline, the doubts, and what the gate could have seen."""
    yield _baseline(result, _)
    if "judge" in result.scoring_changes:
        yield _("The judge or its instructions changed since the baseline.")
    if "user" in result.scoring_changes:
        yield _("The model that plays the user changed since the baseline.")
    if "rules" in result.scoring_changes:
        yield _("The security rules, hooks or evaluators changed since the baseline.")
    if result.newly_hidden:
        yield _("Newly hidden from the agent: {files}.", files=listed(result.newly_hidden, MOST_LISTED, str))
    if failures := result.judge_failures:  # said beside a regression too, which leaves no doubts
        yield _.plural(
            "The judge failed to grade {n} trial.", "The judge failed to grade {n} trials.", failures
        )
    if result.replay and result.trials:
        yield from _replay(result.replay, result.compared, _)
    yield from _doubts(result, _)
    if Doubt.LIMIT_UNKNOWN in result.doubts:
        yield from unknown_causes(result, _)
    if result.general_drop and result.general_drop.proven:
        yield _general_drop(result.general_drop, _)
    fell = [change for change in result.checks if change.direction == "worse" and len(result.checks) > 1]
    for change in fell[:MOST_LISTED]:
        values = {"before": percent(change.before), "now": percent(change.after)}
        yield _(
            "The check {check} fell from {before} to {now}, by more than noise.", check=change.check, **values
        )
    if result.decision != "regressed" and result.trials and Doubt.FILES_HIDDEN not in result.doubts:
        yield from _sensitivity(result, _)


def _replay(replay: GateReplay, tasks: int, _: Words) -> Iterator[str]:
    yield _(
        "Replayed with the same requests and results: {n} of {total} tasks.", n=replay.identical, total=tasks
    )
    if replay.worse or replay.better:
        yield _(
            "Of {n} recorded trials, {worse} did worse when replayed and {better} did better.",
            n=replay.recordings,
            worse=replay.worse,
            better=replay.better,
        )
    if replay.checked_live:
        yield _("Those replies were given for another date, so live trials decided.")


def _general_drop(drop: GeneralDrop, _: Words) -> str:
    p = f"{drop.p_value:.2g}"
    if drop.baseline is None:
        return _("The suite as a whole got worse (p = {p}).", p=p)
    return _(
        "The suite as a whole got worse: its mean outcome fell from {before} to {now} (p = {p}).",
        before=score(drop.baseline),
        now=score(drop.now),
        p=p,
    )


def _baseline(result: GateVerdict, _: Words) -> str:
    baseline = result.baseline
    runs = (
        _("{n} runs", n=len(baseline.runs)) if len(baseline.runs) > 1 else _("run {id}", id=baseline.runs[0])
    )
    return _(
        "Baseline: {runs}, with {trials} of the {tasks} compared.",
        runs=_("{runs} of {agent}", runs=runs, agent=baseline.agent) if baseline.agent else runs,
        trials=_.plural("{n} trial", "{n} trials", baseline.trials),
        tasks=_.plural("{n} task", "{n} tasks", result.compared),
    )


def _doubts(result: GateVerdict, _: Words) -> list[str]:
    words = {
        Doubt.THIN_BASELINE: _("The baseline is too thin to tell a regression from chance."),
        Doubt.MAX_TRIALS: _(
            "The limit of {n} trials is too low to settle the question.", n=result.max_trials
        ),
        Doubt.ERRORS: _("Errors that are not the agent's doing spoiled some trials."),
        Doubt.UNFINISHED: _("The run ended before the question was settled."),
        Doubt.NOTHING_COMPARED: _("No task can be compared with the baseline."),
        Doubt.BASELINE_PASSED_NOTHING: _(
            "The baseline passed none of these tasks, so it cannot show a break."
        ),
        Doubt.UNCOMPARED_FAILURES: _("Over a tenth of the tasks are new or changed, and fail now."),
        Doubt.EDITED_AND_FAILING: _("A task that passed steadily was edited or renamed, and fails now."),
        Doubt.SCORING_CHANGED: _("Tasks that are scored differently now cannot be compared."),
        Doubt.NOTHING_PLANTED: _("--inject could plant nothing in any trial."),
        Doubt.TRACES_LOST: _(
            "The baseline had traces and this run has none, so a security hit would go unseen."
        ),
        Doubt.FILES_HIDDEN: _("That may be why it did worse. Grant the files under confinement.read."),
        Doubt.UNCLEAR_ANSWERS: _(
            "It did worse only if its unclear answers are wrong, which a judge can settle."
        ),
        Doubt.NEVER_STARTED: _("The agent never got going, so its set-up is the likely cause."),
        Doubt.MIN_DROP: _(
            "These trials cannot rule out a general drop of {drop}, as --min-drop requires.",
            drop=percent(result.min_drop),
        ),
        Doubt.LIMIT_UNSETTLED: _("A limit is passed, but the trials are too few to tell that from chance."),
        Doubt.DIVERGED: _("Some trials left their recordings, and --offline could not ask the model."),
        Doubt.STALE_REPLIES: _(
            "The agent does worse on replies that were given for another date. They may be out of date."
        ),
    }
    return [words[doubt] for doubt in result.doubts if doubt in words]


def _sensitivity(result: GateVerdict, _: Words) -> Iterator[str]:
    if result.detectable_drop is None:
        yield _("These results are too few or too poor to rule out a general drop of any size.")
    else:
        drop = percent(result.detectable_drop)
        yield _("It could have seen a general drop of {drop} or more in the chance to pass.", drop=drop)
    if result.decision == "pass":
        watched = result.compared - len(result.unwatched)
        tasks = (
            _("any one of {n} tasks", n=watched)
            if watched > 1
            else _.plural("{n} task", "{n} tasks", watched)
        )
        if result.unwatched:
            yield _("It could have seen {tasks} break; the rest fail too often in the baseline.", tasks=tasks)
        else:
            yield _("It could have seen {tasks} break.", tasks=tasks)


def evidence_row(evidence: TaskEvidence, _: Words = ENGLISH) -> tuple[str, str, str, str]:
    """The task, its baseline, its trials now, and the finding."""
    sides = (evidence.baseline, evidence.now)
    partial = any(
        side.trials and abs((side.credit or 0) - side.passed / side.trials) > 1e-9 for side in sides
    )
    ratio = evidence.likelihood_ratio
    findings = {
        "security_gate": _("hit a security gate, and had not before"),
        "broken": _("broken (likelihood ratio {ratio})", ratio=f"{ratio:.4g}") if ratio else _("broken"),
        "not_recovered": _("has not recovered; not proven on its own"),
        "unclear": _("its answers are unclear"),
        "fell": _("fell with the suite"),
        "chance": _("within chance"),
    }
    before, now = (_tally_text(side, partial, _) for side in sides)
    return evidence.task, before, now, findings[evidence.finding]


def _tally_text(side: TaskTally, with_credit: bool, _: Words) -> str:
    passed = _("{passed}/{trials} passed", passed=side.passed, trials=side.trials)
    if with_credit and side.credit is not None:
        return _("{passed}, outcome {outcome}", passed=passed, outcome=score(side.credit))
    return passed


def task_lists(result: GateVerdict, _: Words = ENGLISH) -> Iterator[tuple[str, list[str]]]:
    """The tasks that were not compared as usual, each list with its title."""
    edited = set(result.edited_and_failing)
    other_failures = [task for task in result.uncompared_failures if task not in edited]
    for title, tasks in (
        (
            _("Same requests as recorded, but another result"),
            result.replay.other_result if result.replay else [],
        ),
        (_("Skipped by --quick, so not in the pass rate"), result.skipped),
        (_("Passed steadily before an edit or renaming, and failing now"), result.edited_and_failing),
        (_("Failing, with no baseline to hold that against"), other_failures),
        (_("Scored differently, not compared"), result.scored_differently),
        (_("Changed, not compared"), result.changed),
        (_("New, not compared"), result.new),
        (_("Dropped, not compared"), result.dropped),
        (_("Hit a security gate, with no baseline to hold that against"), result.uncompared_gate_hits),
        (_("Without a counted trial in the baseline"), result.unmeasured),
    ):
        if tasks:
            yield title, list(map(result.name_of, tasks))


def advice(command: str, _: Words = ENGLISH) -> str:
    """What one of `next_commands` is for."""
    match command.split()[1:]:
        case ["gate", "--resume", _run, "--allow-uncompared"]:
            return _("To accept that these tasks fail")
        case ["gate", "--resume", *_rest]:
            return _("To carry on")
        case ["gate", *_rest]:
            return _("To gate again")
        case ["doctor", *_rest]:
            return _("To check the set-up")
        case ["rescore", _run, "--judge", "PROVIDER/MODEL"]:
            return _(
                "To settle them, score the baseline with a judge, and gate against that with the same judge"
            )
        case ["rescore", *_rest]:
            return _("To score the baseline as the project does now, run this, and gate against the result")
    return _("To renew the baseline, run this with the agent as it should be, and gate against the result")
