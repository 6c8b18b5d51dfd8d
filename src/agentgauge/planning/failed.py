"""Narrows a run to the tasks that did not always pass in an earlier one."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from agentgauge.config.project import Project
from agentgauge.model.errors import UsageError
from agentgauge.model.options import RunOptions
from agentgauge.planning.plan import open_suite
from agentgauge.store.locate import latest_run, locate_run
from agentgauge.store.reader import RunFile
from agentgauge.tasks.selection import select

_OF_THE_AGENT = ("model", "provider", "vars")
_OF_THE_TASKS = ("judge", "user_model", "sandbox", "timeout")


class Rerun(NamedTuple):
    run: str  # the earlier one's id
    agents: list[str]
    options: RunOptions | None  # None where every task passed


def not_always_passed(run: RunFile) -> set[str]:
    """The run's tasks with a trial that did not pass, or with no trial."""
    tallies = run.tallies(with_extra=True)
    return run.tasks.keys() - {
        each.task for each in tallies if each.passed == each.trials and not each.errors
    }


def failed_tasks(
    project: Project, run: str | Path | None, agents: Sequence[str], options: RunOptions
) -> Rerun:
    """`run` defaults to the agents' latest. Its agent, model, suite and judge apply unless overridden."""
    results = project.results_dir
    with RunFile(locate_run(run, results) if run else latest_run(results, agents)) as earlier:
        manifest, failed = earlier.manifest, not_always_passed(earlier)
    if manifest.recorded:
        advice = f"make tasks of its failures with: agentgauge import trace {manifest.id} --failed"
        raise UsageError(f"run {manifest.id} is of recorded conversations; {advice}")
    agents = list(agents) or [manifest.agent]
    kept = _OF_THE_TASKS + (_OF_THE_AGENT if agents == [manifest.agent] else ())
    inherited = manifest.options.only(*kept)
    given = {"suite": manifest.suite} | inherited.given | options.given
    options = RunOptions.of(**given | {"vars": inherited.variables | options.variables or None})
    if not failed:
        return Rerun(manifest.id, agents, None)
    chosen = select(open_suite(project, options.suite), options.tasks, options.tags)
    if not (tasks := [task.id for task in chosen if task.id in failed]):
        raise UsageError(f"none of the tasks that failed in run {manifest.id} is among those selected now")
    return Rerun(manifest.id, agents, options.overridden_by(RunOptions(tasks=tasks)))
