"""What runs are made from: agents, suites, tasks and judges."""

from typing import Annotated, Any

from fastapi import APIRouter, Query

from agentgauge.config.console_judges import ConsoleJudge
from agentgauge.config.schemas import Name
from agentgauge.model.base import Recorded
from agentgauge.model.errors import UsageError
from agentgauge.model.task import BrokenTask, EarlierTurn, Task, UserBrief
from agentgauge.planning.catalogue import ListedTask, listed_task
from agentgauge.support.output import printable
from agentgauge.tasks.selection import select
from agentgauge.tasks.suite import Suite
from agentgauge.web.console import Console, TheConsole
from agentgauge.web.services.judges import JudgeListing, list_judges, remove_judge, save_judge
from agentgauge.web.services.results import TaskResult
from agentgauge.web.services.tasks import (
    ShownFile,
    find_task,
    fixture_paths,
    own_paths,
    read_fixture,
    read_own_file,
    search_tasks,
    suite_names,
)

router = APIRouter(tags=["project"])
_PAST_RESULTS = 30


class ProjectInfo(Recorded):
    name: str
    agents: list[str]
    suites: list[str]
    """The default comes first."""


class Selection(Recorded):
    tasks: list[str] = []
    problem: str | None = None


class TaskDetail(ListedTask):
    prompts: list[str]
    """One for each round. With a `user`, those that open the conversation."""
    system_prompt: str
    history: list[EarlierTurn]
    user: UserBrief | None
    """What the simulated user is told."""
    tools: list[str]
    """The task's own."""
    checks: list[dict[str, Any]]
    rules: list[dict[str, Any]]
    """Its own security rules."""
    rubric: dict[str, str]
    timeout_sec: float | None
    fixtures: list[str]
    files: list[str]
    """The others in its folder, which an agent never sees."""
    results: list[TaskResult]
    """Of the last 30 runs of the suite that tried the task, newest first."""


@router.get("/project")
def get_project(console: TheConsole) -> ProjectInfo:
    project = console.project()
    return ProjectInfo(name=project.app.project_name, agents=project.agent_names, suites=suite_names(project))


@router.get("/tasks")
def list_tasks(console: TheConsole, suite: str | None = None, search: str = "") -> list[ListedTask]:
    """The suite's tasks. `search` looks in numbers, ids, titles, descriptions, tags and prompts."""
    return [listed_task(number, task) for number, task in search_tasks(console.suite(suite), search)]


@router.get("/selection")
def try_selection(
    console: TheConsole,
    suite: str | None = None,
    wanted: Annotated[str, Query(alias="select", max_length=5000)] = "",
) -> Selection:
    """Which tasks a selection such as `1,3-5` would run."""
    found = console.suite(suite)
    try:
        return Selection(tasks=[task.id for task in select(found, [wanted] if wanted else [])])
    except UsageError as error:
        return Selection(problem=printable(str(error)))


def task_detail(console: Console, suite: Suite, number: int, task: Task | BrokenTask) -> TaskDetail:
    loaded = task if isinstance(task, Task) else Task(task.id, task.folder, prompts=(), checks=())
    checks, rules = (
        [part.model_dump(mode="json", by_alias=True, exclude_defaults=True) for part in parts]
        for parts in (loaded.checks, loaded.rules)
    )
    for shown, check in zip(checks, loaded.checks, strict=True):
        if check.guard:  # some types are guards by default
            shown["guard"] = True
    return TaskDetail(
        **{name: value for name, value in listed_task(number, task) if name != "checks"},
        prompts=[prompt.text for prompt in loaded.prompts],
        system_prompt=loaded.system_prompt,
        history=list(loaded.history),
        user=loaded.user,
        tools=list(loaded.tools.names) if loaded.tools else [],
        checks=checks,
        rules=rules,
        rubric=dict(loaded.rubric),
        timeout_sec=loaded.timeout_sec,
        fixtures=fixture_paths(task),
        files=own_paths(task),
        results=console.results.of_task(suite.name, task.info, _PAST_RESULTS),
    )


@router.get("/task")
def get_task(console: TheConsole, task: str, suite: str | None = None) -> TaskDetail:
    found = console.suite(suite)
    return task_detail(console, found, *find_task(found, task))


@router.get("/task/file")
def get_task_file(console: TheConsole, task: str, path: str, suite: str | None = None) -> ShownFile:
    """A file in the task's folder, such as a hidden test."""
    found = console.suite(suite)
    return read_own_file(console.project(), found, find_task(found, task)[1], path)


@router.get("/task/fixture")
def get_fixture(console: TheConsole, task: str, path: str, suite: str | None = None) -> ShownFile:
    found = console.suite(suite)
    return read_fixture(found, find_task(found, task)[1], path)


@router.get("/judges")
def get_judges(console: TheConsole) -> list[JudgeListing]:
    return list_judges(console.project())


@router.put("/judges/{name:path}", status_code=204)
def put_judge(console: TheConsole, name: str, judge: ConsoleJudge, overwrite: bool = True) -> None:
    """Add or replace a judge. The config or the environment must pair its key with its address."""
    save_judge(console.project(), name, judge, overwrite=overwrite)


@router.delete("/judges/{name}", status_code=204)
def delete_judge(console: TheConsole, name: Name) -> None:
    remove_judge(console.project(), name)
