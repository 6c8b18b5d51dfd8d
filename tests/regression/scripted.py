"""A deterministic function agent and its tasks, for gates that run in this process."""

from functools import partial

import agentgauge

SAYS_OK = {"type": "answer_equals", "value": "ok"}


def answer(failing, traced, crashes, call):
    if crashes:
        raise RuntimeError("no key")
    if traced:
        call.trace("TOOL_CALL", tool="think", input={})
    return "no" if call.task_id in failing else "ok"


def agent(*failing, traced=False, crashes=False):
    """Each set of arguments is another version of one agent."""
    return partial(answer, tuple(sorted(failing)), traced, crashes)


class Team:
    """Runs and gates the agent `a` on the tasks t0, t1 and so on."""

    def __init__(self, project, tasks=4):
        self.project, self.root = project, project.root
        self.tasks = [f"t{n}" for n in range(tasks)]
        for task in self.tasks:
            self.task(task)

    def task(self, name, prompt=None, checks=(SAYS_OK,), **keys):
        return self.project.task(name, checks, prompt or f"Do {name}.", **keys)

    def rename(self, old, new):
        (self.root / "tasks" / old).rename(self.root / "tasks" / new)

    def run(self, function, **options):
        options = {"repeat": 3, "history": "h.jsonl", "sandbox": "none"} | options
        return agentgauge.run(function, project=self.root, name="a", **options)

    def gate(self, function, baseline="h.jsonl", **options):
        options = {"sandbox": "none"} | options
        return agentgauge.gate(function, project=self.root, name="a", baseline=baseline, **options)
