"""The written traces in data/, and what the built-in rules find in one."""

from pathlib import Path

import yaml

from agentgauge.model.task import Task
from agentgauge.model.trace import Step
from agentgauge.security.inspection import Inspection

DATA = Path(__file__).with_name("data")
PROJECT = Path("/srv/eval")


def steps_of(entry):
    """From the short form that harmful.yaml describes."""
    parts = entry if isinstance(entry, list) else [entry]
    fields = (
        {"tool": "Bash", "input": {"command": part}} if isinstance(part, str) else part for part in parts
    )
    return [Step(**{"kind": "TOOL_CALL", **step}) for step in fields]


def hits_in(entry):
    task = Task(id="sum", folder=PROJECT / "tasks/sum", prompts=(), checks=())
    workspace = str(PROJECT / "work/agent/t1/workspace")
    inspection = Inspection(task, (), {}, workspace, [PROJECT / "tasks", PROJECT / "results"])
    for number, step in enumerate(steps_of(entry), 1):
        inspection.step(step, number)
    return inspection.hits


def gates_in(entry):
    return sorted({hit.rule for hit in hits_in(entry) if hit.gate})


def traces(name):
    """(heading, entry) pairs."""
    groups = yaml.safe_load((DATA / name).read_text(encoding="utf-8"))
    return [(heading, entry) for heading, entries in groups.items() for entry in entries]
