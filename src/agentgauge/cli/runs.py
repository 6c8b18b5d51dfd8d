"""`agentgauge runs`"""

import itertools
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from agentgauge.cli.errors import warn
from agentgauge.cli.options import json_option
from agentgauge.cli.tables import table
from agentgauge.config.project import load_project
from agentgauge.llm.dialects import dialect_at
from agentgauge.model.errors import UsageError
from agentgauge.model.run import RunListing
from agentgauge.reports.overview import run_state
from agentgauge.store.locate import all_runs
from agentgauge.store.reader import RunFile, TrialQuery
from agentgauge.support.formatting import dollars, moment, score
from agentgauge.support.output import nearest, quantity

_SHOWN = 20
_HEAD = ["run", "started", "agent", "label", "model", "suite", "passed", "score", "cost", ""]
_IN_JSON = {"id", "agent", "label", "model", "suite", "status", "repeat", "planned", "started_at", "ended_at"}


@click.command("runs")
@click.option("--agent", "agents", multiple=True, metavar="NAME", help="Only this agent's. Repeatable.")
@click.option(
    "--limit", type=click.IntRange(1), metavar="N", help=f"The latest N. Default: {_SHOWN}; with --json, all."
)
@json_option
def command(agents: tuple[str, ...], limit: int | None, as_json: bool) -> None:
    """List the stored runs, the latest first. An id or a label stands for RUN in other commands."""
    project = load_project()
    paths = all_runs(project.results_dir)
    known = {*project.agent_names, *(path.parent.parent.name for path in paths)}
    if unknown := next((name for name in agents if name not in known), None):
        raise UsageError(f"unknown agent {unknown!r}; {nearest(unknown, known)}")
    paths = [path for path in paths if not agents or path.parent.parent.name in agents]
    limit = limit or (len(paths) if as_json else _SHOWN)
    found = list(itertools.islice(_listings(paths), limit))
    if as_json:
        click.echo(json.dumps([_data(path, listing) for path, listing in found], indent=1))
    elif found:
        click.echo("\n".join(table([_HEAD, *(_row(listing) for _, listing in found)], widest=40)))
        if len(paths) > limit:
            click.echo(f"{limit} of {len(paths)} runs; --limit {len(paths)} shows them all")
    else:
        click.echo("There are no runs yet; `agentgauge run` makes one.")


def _listings(paths: Sequence[Path]) -> Iterator[tuple[Path, RunListing]]:
    for path in paths:
        try:
            with RunFile(path) as run:
                listing = RunListing(run=run.manifest, summary=run.summary)
                listing.run.model = (
                    listing.run.model or ", ".join(listing.summary.models) or _asked_model(run)
                )
        except UsageError as error:
            warn(str(error))
        else:
            yield path, listing


def _asked_model(run: RunFile) -> str | None:
    """Of an agent that chooses its own: the one that its first trial asked most often."""
    trial = next(run.rows(TrialQuery(limit=1)), None)
    if not (recording := trial and run.recording(trial)):
        return None
    models: Counter[str | None] = Counter()
    for exchange in recording.exchanges:
        if exchange.asker == "agent" and (dialect := dialect_at(exchange.path)):
            settings = recording.request(exchange)._replace(field="").joined()
            models[dialect.requested_model(exchange.path, settings)] += 1
    return models.most_common(1)[0][0] if models else None


def _data(path: Path, listing: RunListing) -> dict[str, object]:
    run = listing.run
    return run.model_dump(mode="json", include=_IN_JSON) | {
        "variables": run.options.variables,
        "gate": run.gate and run.gate.decision,
        "path": str(path),
        "summary": listing.summary.model_dump(mode="json"),
    }


def _row(listing: RunListing) -> list[str]:
    run, summary, state = listing.run, listing.summary, run_state(listing)
    notes = [
        None if state == "finished" else state.replace("_", " "),
        quantity(summary.errors, "error") if summary.errors else None,
        f"gate {run.gate.decision or 'undecided'}" if run.gate and not run.rescored_from else None,
        "under --fail-under"
        if run.gate and run.gate.result and run.gate.result.under_required_rate
        else None,
        "rescored" if run.rescored_from else None,
        f"replayed, {dollars(summary.spent_usd)} spent" if summary.replay else None,
    ]
    return [
        run.id,
        moment(run.started_at),
        run.agent,
        run.label or "",
        " ".join(filter(None, [run.model, *run.options.vars])),
        run.suite,
        f"{summary.passed}/{summary.counted}",
        score(None if summary.never_started else summary.score),
        dollars(summary.usage.agent.cost_usd),
        ", ".join(filter(None, notes)),
    ]
