"""JUnit XML: a test suite for each run, and a test case for each trial."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import TextIO
from xml.sax.saxutils import escape, quoteattr

from agentgauge.model.run import RunStatus
from agentgauge.model.text import task_name
from agentgauge.model.trial import Trial
from agentgauge.reports.gate_measures import measure_rows
from agentgauge.reports.gate_words import sentences
from agentgauge.reports.notices import doctor_command, judge_warning
from agentgauge.reports.words import ENGLISH
from agentgauge.store.reader import RunFile, TrialQuery
from agentgauge.support.formatting import percent
from agentgauge.support.output import one_line, printable


def _attributes(**values: object) -> str:
    return " ".join(
        f"{name}={quoteattr(printable(str(value)))}" for name, value in values.items() if value is not None
    )


def write_junit(runs: Sequence[RunFile], out: TextIO) -> None:
    out.write('<?xml version="1.0" encoding="UTF-8"?>\n<testsuites name="agentgauge">\n')
    for run in runs:
        _write_suite(run, out)
    out.write("</testsuites>\n")


def _write_suite(run: RunFile, out: TextIO) -> None:
    manifest, summary = run.manifest, run.summary
    verdict = manifest.gate and manifest.gate.result
    measures = list(measure_rows(verdict)) if verdict else []
    exceeded = [row for row in measures if row.finding == "exceeded"]
    run_errors = list(_run_errors(run))
    # A gate that did not pass must not leave a file in which all is green.
    all_green = summary.passed == summary.total and not (run_errors or exceeded)
    if verdict and verdict.decision != "pass" and all_green:
        run_errors.append(("the gate passed", verdict.decision, " ".join(sentences(verdict))))
    suite = _attributes(
        name=manifest.title,
        tests=summary.total + len(exceeded) + len(run_errors),
        failures=summary.failed + summary.partial + len(exceeded),
        errors=summary.errors + summary.unchecked + len(run_errors),
        skipped=0,
        time=f"{summary.seconds:.3f}" if summary.timed else None,
        timestamp=f"{datetime.fromtimestamp(manifest.started_at, UTC):%Y-%m-%dT%H:%M:%S}",
    )
    out.write(f"<testsuite {suite}>\n<properties>\n")
    for name in ("id", "suite", "model", "label", "sandbox"):
        if value := getattr(manifest, name):
            out.write(f"<property {_attributes(name=name, value=value)}/>\n")
    if summary.pass_rate_bounds:
        low, high = map(percent, summary.pass_rate_bounds)
        out.write(f"<property {_attributes(name='pass_rate_bounds', value=f'{low} to {high}')}/>\n")
    if verdict:
        for key, text in (("gate", verdict.decision), *((f"gate_{row.name}", row.text) for row in measures)):
            out.write(f"<property {_attributes(name=key, value=text)}/>\n")
    out.write("</properties>\n")
    for trial in run.trials(TrialQuery(with_extra=False)):
        name = task_name(trial.task, info.title if (info := run.task(trial.task)) else "")
        name += f" #{trial.repeat}" if manifest.repeat > 1 else ""
        case = _attributes(
            classname=manifest.title,
            name=name,
            time=None if trial.latency is None else f"{trial.latency:.3f}",
        )
        out.write(
            f"<testcase {case}>{_failure(trial, summary.suspect_checks.get(trial.task, []))}</testcase>\n"
        )
    for row in exceeded:
        case = _attributes(classname=manifest.title, name=f"{row.title.lower()} is within its limit")
        out.write(f"<testcase {case}><failure {_attributes(type='gate', message=row.text)}/></testcase>\n")
    for name, kind, message in run_errors:
        case = _attributes(classname=manifest.title, name=name)
        out.write(f"<testcase {case}><error {_attributes(type=kind, message=message)}/></testcase>\n")
    out.write("</testsuite>\n")


def _run_errors(run: RunFile) -> Iterator[tuple[str, str, str]]:
    """Name, type and message of a test case for each fault of the whole run, which no trial's case shows."""
    manifest, summary = run.manifest, run.summary
    if manifest.status is not RunStatus.FINISHED:
        ran = f"{summary.total} of {manifest.planned} trials ran"
        yield "the run finished", manifest.status, manifest.stop_reason or ran
    if summary.never_started:
        advice = f"its set-up is the likely cause; try: {doctor_command(manifest.agent)}"
        yield "the agent got going", "never_started", advice
    if summary.judge_faults:
        yield "the judge answered", "infra_error", judge_warning(manifest, summary, ENGLISH)


def _failure(trial: Trial, suspect_checks: list[str]) -> str:
    if trial.failure is None:
        return ""
    lines = [
        trial.detail,
        *(f"{check} raised in every trial, so it may be broken" for check in suspect_checks),
    ]
    for check in trial.dimensions.outcome.checks:
        if not check.passed:
            sides = {"expected": check.expected, "actual": check.actual}
            lines += ["", f"{check.id}: {check.detail}"]
            lines += (
                [check.diff] if check.diff else [f"{side}: {text}" for side, text in sides.items() if text]
            )
    tag = "failure" if trial.counted else "error"
    body = escape(printable("\n".join(lines)))
    return f"<{tag} {_attributes(type=trial.failure, message=one_line(trial.detail))}>{body}</{tag}>"
