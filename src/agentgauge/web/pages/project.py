"""Starting a run, the task bank, and judges."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from agentgauge.config.agents import BUNDLED
from agentgauge.model.run import TaskInfo
from agentgauge.runner.catalogue import listed_task
from agentgauge.web.console import Ordinal, TheConsole
from agentgauge.web.rendering import Paging, render
from agentgauge.web.routes.project import get_fixture, get_task
from agentgauge.web.services.judges import list_judges, load_console, usable_pairings
from agentgauge.web.services.tasks import MAX_FIXTURE_BYTES, MAX_LISTED_FIXTURES, known_suite, suite_names

router = APIRouter()


@router.get("/new")
def new_run_page(
    request: Request,
    console: TheConsole,
    agent: Annotated[list[str], Query(default_factory=list)],
    suite: str | None = None,
    task: str = "",
) -> Response:
    server, project = load_console(console.root)
    main = list(dict.fromkeys([*project.agents, *BUNDLED]))
    return render(
        request,
        "new.html",
        project=project,
        main_agents=main,
        more_agents=[name for name in project.agent_names if name not in main],
        chosen_agents=agent or main[:1],
        chosen_task=task,
        suite=known_suite(project, suite),
        suites=suite_names(project),
        tasks=console.bank.suite(project, suite).tasks,
        judges=list_judges(project),
        concurrency=server.concurrency,
    )


@router.get("/tasks")
def tasks_page(
    request: Request, console: TheConsole, suite: str | None = None, search: str = "", page: Ordinal = 1
) -> Response:
    project = console.project()
    wanted = search.strip().lower()
    found = [
        (number, task)
        for number, task in enumerate(console.bank.suite(project, suite).tasks, 1)
        if not wanted or wanted == str(number) or wanted in _searched_text(task.info)
    ]
    paging = Paging.of(page, 100, len(found))
    return render(
        request,
        "tasks.html",
        tasks=[listed_task(number, task) for number, task in found[paging.start : paging.end]],
        paging=paging,
        suite=known_suite(project, suite),
        suites=suite_names(project),
        search=search,
    )


def _searched_text(task: TaskInfo) -> str:
    return " ".join((task.id, task.title, task.description, *task.tags)).lower()


@router.get("/task")
def task_page(
    request: Request, console: TheConsole, task: str, suite: str | None = None, file: str | None = None
) -> Response:
    return render(
        request,
        "task.html",
        task=get_task(console, task, suite),
        suite=suite,
        fixture=get_fixture(console, task, file, suite) if file else None,
        most_fixtures=MAX_LISTED_FIXTURES,
        most_bytes=MAX_FIXTURE_BYTES,
    )


@router.get("/judges")
def judges_page(request: Request, console: TheConsole, edit: str = "") -> Response:
    project = console.project()
    judges = list_judges(project)
    editing = next((judge for judge in judges if judge.name == edit and judge.source == "console"), None)
    return render(request, "judges.html", judges=judges, editing=editing, pairings=usable_pairings(project))
