"""Reading back what a run stored."""

from agentgauge.store.locate import runs_of
from agentgauge.store.reader import RunFile


def traces(project, agent):
    """The steps of each task's last trial in the agent's only run."""
    (path,) = runs_of(project.root / "results" / agent)
    with RunFile(path) as run:
        return {trial.task: list(run.steps(trial)) for trial in list(run.trials())}


def outline(steps):
    return [(step.kind, step.input if step.kind == "TOOL_CALL" else step.content) for step in steps]


def failures(report):
    return {trial["task"]: trial["failure"] for trial in report["trials"]}
