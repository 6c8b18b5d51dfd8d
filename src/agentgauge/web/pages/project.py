"""Starting a run, the task bank, and judges."""

from collections.abc import Collection
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from agentgauge.config.agents import BUNDLED
from agentgauge.model.options import RunOptions
from agentgauge.model.task import BrokenTask, Task
from agentgauge.planning.catalogue import listed_task
from agentgauge.planning.failed import not_always_passed
from agentgauge.web.console import Ordinal, TheConsole
from agentgauge.web.rendering import Paging, render
from agentgauge.web.routes.project import task_detail
from agentgauge.web.services import tasks
from agentgauge.web.services.judges import list_judges, load_console, usable_pairings
from agentgauge.web.services.launching import unlisted_options
from agentgauge.web.services.series import Series

router = APIRouter()
_TASKS_A_PAGE = 100
_OFFERED_BASELINES = 30
_MOST_TICK_BOXES = 5000


def _has_user(task: Task | BrokenTask) -> bool:
    return isinstance(task, Task) and task.user is not None


@router.get("/new")
def new_run_page(
    request: Request,
    console: TheConsole,
    agent: Annotated[list[str], Query(default_factory=list)],
    suite: str | None = None,
    task: str = "",
    mode: Literal["run", "gate", "replay"] = "run",
    baseline: str = "",
    model: str = "",
    failed: str = "",
    again: str = "",
) -> Response:
    """`again`, `failed` and `baseline` each name a run, whose settings fill the form.

    `task` ticks one task, and `failed` those that did not always pass.
    """
    server, project = load_console(console.root)
    main = list(dict.fromkeys([*project.agents, *BUNDLED]))
    like_id = again or failed or baseline
    like = console.results.listing(like_id).run if like_id else None
    options = like.options if like else RunOptions()
    found = tasks.current_suite(project, suite or (like.suite if like else None))
    chosen: Collection[str] | None = {task} if task else None
    if failed:
        with console.results.open(failed) as earlier:
            chosen = not_always_passed(earlier)
    elif options.tasks or options.tags:
        chosen = console.results.task_digests(like_id).keys()
    shown = list(enumerate(found.tasks, 1))
    if len(shown) > _MOST_TICK_BOXES:
        shown = [(number, each) for number, each in shown if each.id in (chosen or ())]
    stored = [each for each in Series(console.results).measured if each.run.suite == found.name]
    return render(
        request,
        "new.html",
        project=project,
        main_agents=main,
        more_agents=[name for name in project.agent_names if name not in main],
        chosen_agents=agent or ([like.agent] if like else main[:1]),
        chosen_tasks=chosen,
        model=model or options.model or "",
        like=like,
        options=options,
        unlisted=unlisted_options(like).given if like else {},
        suite=found.name,
        suites=tasks.suite_names(project),
        tasks=shown,
        task_count=len(found.tasks),
        baselines=[
            each for index, each in enumerate(stored) if index < _OFFERED_BASELINES or each.run.id == baseline
        ],
        baseline=baseline,
        mode=mode,
        has_users=any(map(_has_user, found.tasks)),
        judges=list_judges(project),
        concurrency=options.given.get("concurrency", server.concurrency),
    )


@router.get("/tasks")
def tasks_page(
    request: Request, console: TheConsole, suite: str | None = None, search: str = "", page: Ordinal = 1
) -> Response:
    project = console.project()
    loaded = tasks.current_suite(project, suite)
    found = tasks.search_tasks(loaded, search)
    paging = Paging.of(page, _TASKS_A_PAGE, len(found))
    shown = found[paging.start : paging.end]
    return render(
        request,
        "tasks.html",
        tasks=[listed_task(number, task) for number, task in shown],
        conversations={task.id for _, task in shown if _has_user(task)},
        paging=paging,
        suite=loaded.name,
        notes=loaded.notes,
        suites=tasks.suite_names(project),
        search=search,
    )


@router.get("/task")
def task_page(
    request: Request,
    console: TheConsole,
    task: str,
    suite: str | None = None,
    file: str | None = None,
    own_file: str | None = None,
) -> Response:
    """`file` opens a fixture, and `own_file` any other file of the task."""
    loaded = console.suite(suite)
    number, found = tasks.find_task(loaded, task)
    return render(
        request,
        "task.html",
        task=task_detail(console, loaded, number, found),
        suite=suite,
        fixture=tasks.read_fixture(loaded, found, file) if file else None,
        own_file=tasks.read_own_file(console.project(), loaded, found, own_file) if own_file else None,
        tool_files=tasks.tool_files(found),
        most_files=tasks.MAX_LISTED_FILES,
        most_bytes=tasks.MAX_SHOWN_BYTES,
    )


@router.get("/judges")
def judges_page(request: Request, console: TheConsole, edit: str = "") -> Response:
    project = console.project()
    judges = list_judges(project)
    editing = next((judge for judge in judges if judge.name == edit and judge.source == "console"), None)
    return render(request, "judges.html", judges=judges, editing=editing, pairings=usable_pairings(project))
