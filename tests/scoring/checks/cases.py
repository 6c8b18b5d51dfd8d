"""Many small tasks in one run, each played by `reference` with the work of an imagined agent."""

from dataclasses import dataclass, field


@dataclass
class Case:
    """`says` is part of the trial's detail. `files` go into the task's folder, `wrote` the workspace."""

    result: str  # pass, partial, fail or task_error
    check: dict
    wrote: dict = field(default_factory=dict)
    says: str = ""
    answer: str | None = None
    script: str | None = None
    files: dict = field(default_factory=dict)
    keys: dict = field(default_factory=dict)


def verify(project, cases):
    """Require each case's result, and give the result of its check."""
    for name, case in cases.items():
        files = {f"solution/files/{path}": content for path, content in case.wrote.items()}
        files["solution/answer.txt"] = case.answer or ""
        if case.script:
            files["solution/solve.sh"] = case.script
        project.task(name, [case.check], files=files | case.files, **case.keys)
    trials = {trial["task"]: trial for trial in project.run(agent="reference", code=None)["trials"]}
    assert trials.keys() == cases.keys()
    wrong = {}
    for name, trial in trials.items():
        result = trial["verdict"] if trial["failure"] in (None, "check_failed") else trial["failure"]
        if result != cases[name].result or cases[name].says not in trial["detail"]:
            wrong[name] = f"{result}: {trial['detail']}"
    assert not wrong, "\n".join(f"{name} gave {text}" for name, text in wrong.items())
    return {
        name: next(iter(trial["dimensions"]["outcome"]["checks"]), None) for name, trial in trials.items()
    }
