"""Explains a run of a project, and keeps what was paid for earlier."""

import contextlib
from pathlib import Path

from agentgauge.config.project import Project
from agentgauge.explain.causes import explain_run, is_quick_to_explain
from agentgauge.explain.stored import store_explanation, stored_explanation
from agentgauge.model.explanation import Explanation, StepFinding
from agentgauge.store.locate import run_with_id
from agentgauge.store.reader import RunFile


def baseline_ids(run: RunFile) -> list[str]:
    """Of the runs that its gate was held against, the newest first, or of the one that it replayed."""
    gate = run.manifest.gate
    names = [*(gate.result.baseline.runs[::-1] if gate and gate.result else ()), run.manifest.replayed_from]
    return [name for name in names if name]


def baseline_file(project: Project, run: RunFile) -> Path | None:
    names, pin = baseline_ids(run), run.manifest.gate and run.manifest.gate.baseline
    if found := next(filter(None, (run_with_id(project.results_dir, name) for name in names)), None):
        return found
    if pin and pin.last_line is None and (path := project.path(pin.path)).is_file():
        with RunFile(path) as pinned:  # another run may have been copied there since
            return path if pinned.manifest.id in names else None
    return None


def explain_against(run: RunFile, baseline: Path | None) -> Explanation:
    with RunFile(baseline) if baseline else contextlib.nullcontext() as earlier:
        found = explain_run(run, earlier)
    if kept := stored_explanation(run.path, run.manifest):
        found.judge, found.steps = kept.judge, kept.steps
    return found


def store_regression(project: Project, run: RunFile) -> None:
    """Says what changed, if the run's gate found a regression and that takes little time."""
    verdict = run.manifest.gate and run.manifest.gate.result
    if verdict and verdict.decision == "regressed" and (path := baseline_file(project, run)):
        with RunFile(path) as baseline:
            if is_quick_to_explain(run) and is_quick_to_explain(baseline):
                store_explanation(run.path, explain_run(run, baseline))


def store_finding(project: Project, run: RunFile, found: StepFinding) -> None:
    """A search that was left open does not replace one that reached an answer."""
    whole = stored_explanation(run.path, run.manifest) or explain_against(run, baseline_file(project, run))
    same = [each for each in whole.steps if (each.task, each.repeat) == (found.task, found.repeat)]
    if not found.is_open or all(each.is_open for each in same):
        steps = [*(each for each in whole.steps if each not in same), found]
        store_explanation(run.path, whole.model_copy(update={"steps": steps}))
