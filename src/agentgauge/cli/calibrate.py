"""`agentgauge calibrate`"""

import asyncio
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from agentgauge.calibration.consistency import ask_again
from agentgauge.calibration.labels import read_labels
from agentgauge.calibration.report import Calibration, calibrate, labelled_rows, trial_of
from agentgauge.cli.options import json_option, run_options
from agentgauge.cli.tables import table
from agentgauge.config.project import load_project
from agentgauge.model.options import RunOptions
from agentgauge.stats.agreement import Proportion
from agentgauge.store.labels import LabelStore
from agentgauge.store.locate import locate_run
from agentgauge.store.reader import RunFile
from agentgauge.support.formatting import percent
from agentgauge.support.output import printable, quantity

_MOST_LISTED = 30


@click.command("calibrate")
@click.argument("run")
@click.option(
    "--labels",
    "labels_file",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A table with task, label (pass or fail) and optionally repeat. Default: the labels kept so far.",
)
@click.option("--encoding", default="utf-8", show_default=True, help="Of that table, such as gbk.")
@click.option("--ask-again", "again", is_flag=True, help="Ask the judge once more about each labelled trial.")
@run_options("judge", "concurrency")
@json_option
def command(
    run: str, labels_file: Path | None, encoding: str, again: bool, as_json: bool, **choices: Any
) -> None:
    """Hold a run's verdicts against people's labels, which are then kept beside the runs.

    RUN is a run file, a run id, or results/AGENT for its latest run. --judge implies --ask-again.
    """
    options, project = RunOptions.of(**choices), load_project()
    with RunFile(locate_run(run, project.results_dir)) as stored:
        store = LabelStore(project.results_dir, stored.manifest.agent)
        if labels_file:
            labels = read_labels(labels_file, stored, encoding)
            store.add(labels)
        else:
            labels = list(store.read().values())
        labelled = labelled_rows(stored, labels)
        report = calibrate(stored, labelled)
        if again or options.judge not in (None, "none"):
            trials = [trial_of(stored, row) for row, _ in labelled]
            report.consistency = asyncio.run(ask_again(project, stored, trials, options))
    click.echo(report.model_dump_json(indent=1) if as_json else "\n".join(_lines(report)))


def _estimate(found: Proportion | None, otherwise: str) -> str:
    if found is None:
        return otherwise
    return f"{percent(found.rate)} ({percent(found.interval.low)} to {percent(found.interval.high)})"


def _lines(report: Calibration) -> Iterator[str]:
    judge = f", judged by {report.judge}" if report.judge else ""
    yield printable(f"Run {report.run}{judge}: {quantity(report.labelled, 'labelled trial')}")
    if report.labelled_unclear:
        unclear = quantity(report.labelled_unclear, "unclear answer")
        yield f"Without a verdict to agree with: {unclear}. `agentgauge rescore` takes their labels."
    if report.agreement is None or report.agreement_interval is None:
        return
    wrongly_passed = _estimate(report.false_pass_rate, "none") + " of the trials that people failed"
    wrongly_failed = _estimate(report.false_fail_rate, "none") + " of the trials that people passed"
    rows = [
        ["agreement", _estimate(Proportion(rate=report.agreement, interval=report.agreement_interval), "")],
        [
            "kappa",
            "undefined: all verdicts and labels are the same"
            if report.kappa is None
            else f"{report.kappa:.2f}",
        ],
        ["false passes", f"{report.false_passes}: {wrongly_passed}"],
        ["false fails", f"{report.false_fails}: {wrongly_failed}"],
        ["pass rate", percent(report.pass_rate)],
        [
            "corrected",
            _estimate(report.corrected_pass_rate, "unknown until both passes and fails are labelled"),
        ],
    ]
    if found := report.consistency:
        rate = _estimate(found.contradiction_rate, "unknown")
        missed = f"; {found.not_asked} could not be asked" if found.not_asked else ""
        rows.append(
            ["asked again", f"the judge changed {found.contradictions} of {found.asked}: {rate}{missed}"]
        )
    elif report.judge:
        rows.append(["asked again", "no; --ask-again shows how often the judge contradicts itself"])
    yield from table(rows, "  ")
    if report.labelled_errors:
        yield f"Left out: {quantity(report.labelled_errors, 'labelled trial')} that ended in an error."
    if report.disagreements:
        yield "\nDisagreements"
        shown = report.disagreements[:_MOST_LISTED]
        rows = [[each.name, str(each.repeat), each.verdict, each.label, each.detail] for each in shown]
        yield from table([["task", "repeat", "verdict", "label", "why"], *rows], "  ")
        if more := len(report.disagreements) - len(shown):
            yield f"  and {more} more, which --json lists"
