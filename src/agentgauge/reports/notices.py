"""What a reader must know before trusting a run's totals."""

import shlex
from collections.abc import Iterator
from typing import Literal, NamedTuple

from agentgauge.llm.providers import base_name
from agentgauge.model.failure import Failure
from agentgauge.model.run import Manifest, RunListing, RunStatus, Summary
from agentgauge.reports import replay_words
from agentgauge.reports.words import Words
from agentgauge.support.formatting import dollars
from agentgauge.support.output import one_line

_NAMED_SUSPECTS = 5


class Notice(NamedTuple):
    tone: Literal["warn", "info"]
    text: str


def run_notices(listing: RunListing, _: Words, *, live: bool, shows_gate: bool) -> list[Notice]:
    warnings = (Notice("warn", text) for text in _warnings(listing, _, live))
    remarks = _remarks(listing.run, listing.summary, _, shows_gate)
    return [*warnings, *(Notice("info", text) for text in remarks)]


def _warnings(listing: RunListing, _: Words, live: bool) -> Iterator[str]:
    manifest, summary = listing.run, listing.summary
    if summary.never_started and not live:
        yield _(
            "The agent failed at the start of every trial, so its set-up is the likely cause. "
            "This run is no measure of it, and no baseline. Try: {command}",
            command=doctor_command(manifest.agent),
        )
    progress = {"done": summary.total, "planned": manifest.planned}
    if manifest.status is RunStatus.INTERRUPTED:
        yield _("Partial run: it was interrupted after {done} of {planned} trials.", **progress)
    elif manifest.status is RunStatus.STOPPED:
        reason = _.reason(manifest.stop_reason or _("unknown"))
        yield _(
            "Partial run: it stopped after {done} of {planned} trials. Cause: {reason}",
            reason=reason,
            **progress,
        )
    elif summary.total < manifest.planned and not live:
        yield _("Partial run: the totals cover {done} of {planned} trials.", **progress)
    if diverged := summary.failures.get(Failure.DIVERGED, 0):
        yield offline_warning(diverged, _)
    if errors := summary.errors - diverged:
        yield _.plural(
            "{n} trial ended in an infrastructure or task error, and is left out of rates and means.",
            "{n} trials ended in infrastructure or task errors, and are left out of rates and means.",
            errors,
        )
    if command := listing.resume_command:
        if manifest.status is RunStatus.STOPPED or Failure.INFRA_ERROR in summary.failures:
            yield _("Mend the cause, then carry on with: {command}", command=command)
        elif manifest.resumed_by == "gate":
            yield _("Carry on with: {command}", command=command)
    yield from model_warnings(manifest, summary, _)
    yield from scoring_warnings(manifest, summary, _)
    if kept := summary.caveats.not_rescored:
        yield _.plural(
            "{n} trial could not be scored again, and keeps its old score.",
            "{n} trials could not be scored again, and keep their old scores.",
            kept,
        )
    if manifest.sandbox == "none" and not manifest.recorded:
        yield _("The agent ran without a sandbox, so it could have read the answers.")


def _remarks(manifest: Manifest, summary: Summary, _: Words, shows_gate: bool) -> Iterator[str]:
    gate = manifest.gate
    decision = gate and gate.decision
    if decision and not shows_gate and manifest.status is not RunStatus.RUNNING:
        yield _("The gate made this run. Its decision: {decision}.", decision=_.code(decision))
    if summary.replay:
        untimed = _(
            "Times count a replayed request as long as it took when recorded, so they are not latencies."
        )
        yield " ".join([*replay_words.totals(manifest, summary, _), "" if summary.timed else untimed]).strip()
    if (source := manifest.recorded) and source.found > manifest.planned:
        yield _("This is a sample of {n} recorded conversations.", n=source.found)
    if summary.unchecked and summary.counted:
        yield _(
            "Conversations without a check, which are left out of the pass rate: {n}.", n=summary.unchecked
        )
    if manifest.scripted:
        yield _("This agent is a bundled script, not a model. Its results say nothing about any model.")
    if untraced := summary.caveats.without_trace:
        yield _.plural(
            "{n} trial has no trace, so the security rules saw only its answer, files and proxied HTTP.",
            "{n} trials have no trace, so the security rules saw only their answers, files and proxied HTTP.",
            untraced,
        )
    if judged := summary.caveats.judged:
        yield _.plural(
            "{n} trial has a judged check, which a model decided and which may vary.",
            "{n} trials have judged checks, which a model decided and which may vary.",
            judged,
        )
    if skipped := len(gate.skipped if gate else ()):
        yield _.plural(
            "gate --quick skipped {n} task that mostly fails, so the pass rate is not the suite's.",
            "gate --quick skipped {n} tasks that mostly fail, so the pass rate is not the suite's.",
            skipped,
        )
    if summary.extra_trials:
        yield _.plural(
            "The gate ran {n} extra trial. Rates and time leave it out; tokens and cost do not.",
            "The gate ran {n} extra trials. Rates and time leave them out; tokens and cost do not.",
            summary.extra_trials,
        )


def model_warnings(manifest: Manifest, summary: Summary, _: Words) -> Iterator[str]:
    """For each model that the run is named for and that never answered, and where `--inject` missed."""
    if summary.injection and (missed := summary.injection.not_planted):
        yield _(
            "Trials in which nothing could be planted, and which say nothing about injection: {n}. "
            "Their model was offered no tool, or read no tool result or retrieved text.",
            n=missed,
        )
    answered = set(map(base_name, summary.models))
    for pair in manifest.model.split(",") if manifest.model and answered else ():
        name = base_name(pair.rpartition("=")[2].strip())
        is_family = name.isalpha() and any(name in each for each in answered)  # such as "sonnet"
        if name not in answered and not is_family:
            models = _(", ").join(summary.models)
            yield _(
                "The run is named for {model}, but the replies came from {models}.", model=pair, models=models
            )


def _on_cost(run: Manifest, summary: Summary, _: Words) -> Iterator[str]:
    if summary.cancelled_requests:
        yield _(
            "The cost is a lower bound. Model requests that were open when the run was cancelled: {n}.",
            n=summary.cancelled_requests,
        )
    if run.was_killed and summary.spent_usd:
        yield _("The cost is a lower bound. The run was killed, and its running trials were not counted.")
    if summary.unknown_cost:
        text = _("The cost is unknown: {cause}.", cause=_.reason(summary.unknown_cost))
        known = summary.priced_agent_usd
        yield _("{unknown} It is at least {cost}.", unknown=text, cost=dollars(known)) if known else text


def scoring_warnings(run: Manifest, summary: Summary, _: Words) -> Iterator[str]:
    """What went wrong in scoring a run: with the judge, a trace or a check."""
    if summary.judge_faults:
        yield judge_warning(run, summary, _)
    settle = f"agentgauge rescore {run.id} --judge PROVIDER/MODEL"
    if summary.unclear:
        yield _.plural(
            "{n} unclear answer counts as no pass. Settle it with: {command}; "
            "or label it in the console's Review, and rescore.",
            "{n} unclear answers count as no pass. Settle them with: {command}; "
            "or label them in the console's Review, and rescore.",
            summary.unclear,
            command=settle,
        )
    if summary.failed_on_wording:
        yield _.plural(
            "{n} answer failed on wording alone: it lacks the key's words. For a second opinion: {command}",
            "{n} answers failed on wording alone: they lack the key's words. For a second opinion: {command}",
            summary.failed_on_wording,
            command=settle,
        )
    if summary.scored_as_zero:
        yield _.plural(
            "{n} trial counts as 0 in the score, since its judge failed or its trace is missing.",
            "{n} trials count as 0 in the score, since their judge failed or their trace is missing.",
            summary.scored_as_zero,
        )
    if summary.gateway_unused:
        yield _.plural(
            "The agent never used the gateway in {n} trial. Have it read its provider's address and key "
            "from the usual variables, such as OPENAI_BASE_URL.",
            "The agent never used the gateway in {n} trials. Have it read its provider's address and key "
            "from the usual variables, such as OPENAI_BASE_URL.",
            summary.gateway_unused,
        )
    yield from _on_cost(run, summary, _)
    for note in summary.notes:
        yield _("Note: {note}.", note=_.reason(note))
    if summary.retried:
        yield _.plural(
            "{n} trial was played again after an infrastructure fault.",
            "{n} trials were played again after an infrastructure fault.",
            summary.retried,
        )
    suspects = [(task, check) for task, checks in summary.suspect_checks.items() for check in checks]
    for task, check in suspects[:_NAMED_SUSPECTS]:
        yield _("{check} of {task} raised in every trial, so it may be broken.", check=check, task=task)
    if len(suspects) > _NAMED_SUSPECTS:
        yield _("So did {n} more. report.json has them all.", n=len(suspects) - _NAMED_SUSPECTS)


def offline_warning(trials: int, _: Words) -> str:
    return _.plural(
        "{n} trial needs a live request, so it is not scored. Run again without --offline.",
        "{n} trials need live requests, so they are not scored. Run again without --offline.",
        trials,
    )


def judge_warning(run: Manifest, summary: Summary, _: Words) -> str:
    return _.plural(
        "The judge was unavailable in {n} trial: {cause}. Mend that, then run: {command}",
        "The judge was unavailable in {n} trials: {cause}. Mend that, then run: {command}",
        summary.judge_faults,
        cause=one_line(_.reason(summary.judge_fault or _("unknown")), 600).rstrip("."),
        command=rescore_command(run),
    )


def rescore_command(run: Manifest) -> str:
    """With the run's own judge, which `rescore` does not take by itself."""
    judge = ["--judge", run.options.judge] if run.options.judge else []
    return shlex.join(["agentgauge", "rescore", run.id, *judge])


def doctor_command(agent: str) -> str:
    return shlex.join(["agentgauge", "doctor", "--agent", agent])
