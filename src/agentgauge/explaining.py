"""Explains a stored run, and puts what was found into its reports."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from agentgauge.config.project import Project
from agentgauge.explain.runs import baseline_file, baseline_ids, explain_against, store_finding
from agentgauge.explain.stored import store_explanation
from agentgauge.llm.prices import Prices
from agentgauge.model.explanation import Explanation, StepFinding
from agentgauge.reports.write import refresh_reports
from agentgauge.store.locate import locate_run
from agentgauge.store.reader import RunFile


@dataclass(frozen=True, slots=True)
class Explainer:
    project: Project
    run: RunFile
    budget_usd: float | None
    say: Callable[[str], None]
    warn: Callable[[str], None]

    async def causes(self, baseline: str | Path | None, judge: str | None) -> Explanation:
        project, run = self.project, self.run
        settings = project.judge(judge, None) if judge else None
        path = locate_run(baseline, project.results_dir) if baseline else baseline_file(project, run)
        if not path and baseline_ids(run):
            self.warn(
                "the baseline's run file is not here, so changes are not shown; name it with --baseline"
            )
        found = explain_against(run, path)
        reading = None
        if settings and found.failures:
            from agentgauge.explain.modes import read_failures

            prices = Prices(project.app.prices)
            reading = await read_failures(run, found, settings.use(), prices, self.budget_usd, self.say)
        found.judge = reading if reading and reading.read else found.judge
        with self._for_the_reports():
            store_explanation(run.path, found)
        return found.model_copy(update={"judge": reading or found.judge})

    async def step(self, task: str, repeat: int | None) -> StepFinding:
        from agentgauge.explain.forks import failed_trial, find_step

        trial = failed_trial(self.run, task, repeat)
        found = await find_step(self.project, self.run, trial, self.budget_usd, self.say)
        with self._for_the_reports():
            store_finding(self.project, self.run, found)
        return found

    @contextlib.contextmanager
    def _for_the_reports(self) -> Iterator[None]:
        """A result that cannot be stored is still returned."""
        try:
            yield
            refresh_reports(self.project, self.run)
        except OSError as error:
            self.warn(f"the reports will not show this: {error.filename}: {error.strerror}")
