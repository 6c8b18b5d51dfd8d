"""Lists a project's tasks, agents and connectors."""

from collections.abc import Sequence

from agentgauge.config.agents import NOTES, READY_MADE
from agentgauge.config.project import Project
from agentgauge.model.base import Recorded
from agentgauge.model.run import TaskInfo
from agentgauge.model.task import BrokenTask, Task
from agentgauge.support.plugins import CONNECTORS
from agentgauge.tasks.selection import select
from agentgauge.tasks.suite import Suite

Numbered = Sequence[tuple[int, Task | BrokenTask]]


class ListedTask(TaskInfo):
    number: int
    problems: list[str] = []
    """Why the task does not load."""


class ListedAgent(Recorded):
    name: str
    connector: str
    model: str | None = None
    note: str = ""


class Catalogue(Recorded):
    suite: str
    notes: list[str] = []
    """How a table of questions was read."""
    tasks: list[ListedTask]
    agents: list[ListedAgent]
    connectors: list[str]


def numbered_tasks(suite: Suite, wanted: Sequence[str], tags: Sequence[str]) -> Numbered:
    chosen = {task.id for task in (select(suite, wanted, tags) if wanted or tags else suite.tasks)}
    return [(number, task) for number, task in enumerate(suite.tasks, 1) if task.id in chosen]


def catalogue(project: Project, found: Suite, numbered: Numbered = ()) -> Catalogue:
    tasks = [listed_task(number, task) for number, task in numbered]
    agents = [_agent(project, name) for name in project.agent_names]
    return Catalogue(
        suite=found.name, notes=list(found.notes), tasks=tasks, agents=agents, connectors=CONNECTORS.names()
    )


def listed_task(number: int, task: Task | BrokenTask) -> ListedTask:
    problems = list(map(str, task.problems)) if isinstance(task, BrokenTask) else []
    return ListedTask(number=number, problems=problems, **vars(task.info))


def _agent(project: Project, name: str) -> ListedAgent:
    if own := project.agents.get(name):
        return ListedAgent(
            name=name, connector=own.connector, model=own.entry.value and own.entry.value.model_id
        )
    return ListedAgent(name=name, connector=READY_MADE[name], note=NOTES.get(name, "needs its CLI and key"))
