"""What is said of a replay: how much it answered, and where trials left their recordings."""

from collections.abc import Iterator
from typing import NamedTuple

from agentgauge.model.replay import Divergence
from agentgauge.model.run import Manifest, Summary
from agentgauge.reports.words import Words
from agentgauge.store.reader import RunFile
from agentgauge.support.formatting import dollars

MOST_SHOWN = 10


class SharedDivergence(NamedTuple):
    """The tasks whose trials diverged alike, as all do after a change to the system prompt."""

    divergence: Divergence
    tasks: list[str]


def divergences(run: RunFile) -> list[SharedDivergence]:
    """Those of trials that did not pass come first."""
    groups: dict[tuple[str, str, str], tuple[Divergence, dict[str, None]]] = {}
    for trial in run.divergences():
        if found := trial.replay and trial.replay.divergence:
            groups.setdefault((found.reason, found.where, found.diff), (found, {}))[1][trial.task] = None
    return [SharedDivergence(found, list(tasks)) for found, tasks in groups.values()]


def sentence(found: Divergence, _: Words) -> str:
    n = found.request
    if found.of_tool and found.reason in ("differs", "extra_request", "fewer_requests"):
        return {
            "differs": _("The tools' HTTP request {n} differs from the recording.", n=n),
            "extra_request": _("The tools' HTTP request {n} is one more than was recorded.", n=n),
            "fewer_requests": _("It ended before the tools' recorded HTTP request {n}.", n=n),
        }[found.reason]
    return {
        "differs": _("Request {n} differs from the recording.", n=n),
        "extra_request": _("Request {n} is one more than was recorded.", n=n),
        "fewer_requests": _("It ended before the recorded request {n}.", n=n),
        "no_reply": _("From request {n} on it ran live, since a reply of this task was not recorded.", n=n),
        "not_continued": _("At request {n}, the provider could not carry on from the recording.", n=n),
        "stored_state": _("Request {n} adds to what the provider stores, so it was not replayed.", n=n),
        "no_recording": _("There was no recording of this trial to replay."),
    }[found.reason]


def totals(manifest: Manifest, summary: Summary, _: Words) -> Iterator[str]:
    if (replay := summary.replay) is None:
        return
    yield _(
        "Model requests: {replayed} replayed from run {run}, {live} live.",
        replayed=replay.replayed_requests,
        run=manifest.replayed_from,
        live=replay.live_requests,
    )
    if replay.replayed_http or replay.live_http:
        yield _(
            "Tools' HTTP requests: {replayed} replayed, {live} live.",
            replayed=replay.replayed_http,
            live=replay.live_http,
        )
    if summary.is_priced:
        yield _(
            "Spent {spent}, of the {cost} that these trials cost without replay.",
            spent=dollars(round(summary.spent_usd, 10)),
            cost=dollars(summary.usage.known_cost_usd),
        )
