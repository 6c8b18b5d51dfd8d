"""What runs are made from: agents, suites, tasks and judges."""

from typing import Annotated, Any

from fastapi import APIRouter, Query

from agentgauge.config.schemas import Name
from agentgauge.model.base import Recorded
from agentgauge.model.errors import UsageError
from agentgauge.model.task import Task
from agentgauge.runner.catalogue import ListedTask, listed_task
from agentgauge.support.output import printable
from agentgauge.tasks.selection import select
from agentgauge.web.console import TheConsole
from agentgauge.web.services.judges import ConsoleJudge, JudgeListing, list_judges, remove_judge, save_judge
from agentgauge.web.services.results import TaskResult
from agentgauge.web.services.tasks import FixtureFile, find_task, fixture_paths, read_fixture, suite_names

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
    """One for each round."""
    checks: list[dict[str, Any]]
    fixtures: list[str]
    results: list[TaskResult]
    """Of the last 30 runs that held the task, newest first."""


@router.get("/project")
def get_project(console: TheConsole) -> ProjectInfo:
    project = console.project()
    return ProjectInfo(name=project.app.project_name, agents=project.agent_names, suites=suite_names(project))


@router.get("/tasks")
def list_tasks(console: TheConsole, suite: str | None = None) -> list[ListedTask]:
    found = console.bank.suite(console.project(), suite)
    return [listed_task(number, task) for number, task in enumerate(found.tasks, 1)]


@router.get("/selection")
def try_selection(
    console: TheConsole,
    suite: str | None = None,
    wanted: Annotated[str, Query(alias="select", max_length=5000)] = "",
) -> Selection:
    """Which tasks a selection such as `1,3-5` would run."""
    found = console.bank.suite(console.project(), suite)
    try:
        return Selection(tasks=[task.id for task in select(found, [wanted] if wanted else [])])
    except UsageError as error:
        return Selection(problem=printable(str(error)))


@router.get("/task")
def get_task(console: TheConsole, task: str, suite: str | None = None) -> TaskDetail:
    number, found = find_task(console.bank.suite(console.project(), suite), task)
    prompts, checks = (found.prompts, found.checks) if isinstance(found, Task) else ((), ())
    return TaskDetail(
        **vars(listed_task(number, found)),
        prompts=[prompt.text for prompt in prompts],
        checks=[check.model_dump(mode="json", by_alias=True, exclude_defaults=True) for check in checks],
        fixtures=fixture_paths(found),
        results=console.results.of_task(task, found.info.digest, _PAST_RESULTS),
    )


@router.get("/task/fixture")
def get_fixture(console: TheConsole, task: str, path: str, suite: str | None = None) -> FixtureFile:
    return read_fixture(find_task(console.bank.suite(console.project(), suite), task)[1], path)


@router.get("/judges")
def get_judges(console: TheConsole) -> list[JudgeListing]:
    return list_judges(console.project())


@router.put("/judges/{name:path}", status_code=204)
def put_judge(console: TheConsole, name: Name, judge: ConsoleJudge) -> None:
    """Add or replace a judge. The config or the environment must pair its key with its address."""
    save_judge(console.project(), name, judge)


@router.delete("/judges/{name}", status_code=204)
def delete_judge(console: TheConsole, name: Name) -> None:
    remove_judge(console.project(), name)
