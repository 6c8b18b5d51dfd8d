"""The checks of `doctor`: whether a project can run, and how to mend what cannot."""

import os
import shutil
import socket
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

from agentgauge.config.project import Project, load_project, load_server
from agentgauge.config.reading import Deferred
from agentgauge.model.base import Recorded
from agentgauge.model.errors import UsageError
from agentgauge.model.options import RunOptions
from agentgauge.model.settings import JudgeSettings
from agentgauge.model.task import BrokenTask
from agentgauge.planning.plan import open_suite
from agentgauge.planning.setup import open_connector
from agentgauge.sandbox.container.engine import find_engine
from agentgauge.sandbox.environment import find_program
from agentgauge.sandbox.protections import DESCRIPTIONS, kernel_support
from agentgauge.support.output import unwritable


class Diagnosis(Recorded):
    """One finding of `doctor`."""

    status: Literal["ok", "warning", "problem"]
    subject: str
    detail: str
    fix: str = ""


def ok(subject: str, detail: str) -> Diagnosis:
    return Diagnosis(status="ok", subject=subject, detail=detail)


def problem(subject: str, detail: object, fix: str) -> Diagnosis:
    return Diagnosis(status="problem", subject=subject, detail=str(detail), fix=fix)


def warning(subject: str, detail: str, fix: str) -> Diagnosis:
    return Diagnosis(status="warning", subject=subject, detail=detail, fix=fix)


def diagnose(agents: tuple[str, ...]) -> Iterator[Diagnosis]:
    """Check the project, or of its agents only `agents`, without starting one or sending a request."""
    try:
        project = load_project()
    except UsageError as error:
        yield problem("config", error, "correct these lines")
        return
    found = [os.path.relpath(path, project.root) for path in project.config_files if path.exists()]
    yield ok("config", ", ".join(found) or "no files, so the defaults apply")
    yield from _guarded("tasks", "correct tasks_dir in config/app.yaml", lambda: _tasks(project))
    for name in [name for name in agents if name in project.agents] if agents else project.agents:
        fix = "export the variable, or correct the agent's entry"
        yield from _guarded(f"agent {name}", fix, lambda: _agent(project, name))  # noqa: B023 - used at once
    yield from _guarded("judge", "export the variable", lambda: _judges(project))
    yield from _programs(project)
    yield from _guarded("sandbox", "unset the variable", lambda: _sandbox(project))
    yield _folder("work_dir", project.work_dir)
    yield _folder("results_dir", project.results_dir)
    yield from _guarded("console", "correct config/server.yaml", lambda: _console(project))


def _guarded(subject: str, fix: str, checks: Callable[[], Iterator[Diagnosis]]) -> Iterator[Diagnosis]:
    try:
        yield from checks()
    except UsageError as error:
        yield problem(subject, error, fix)


def _tasks(project: Project) -> Iterator[Diagnosis]:
    suite = open_suite(project)
    broken = [task for task in suite.tasks if isinstance(task, BrokenTask)]
    for task in broken:
        yield problem(f"task {task.id}", "\n".join(map(str, task.problems)), "correct these lines")
    if suite.tasks:
        yield ok("tasks", f"{len(suite.tasks) - len(broken)} of {len(suite.tasks)} in {suite.name} load")
    else:
        yield warning("tasks", f"{suite.folder} holds none", "run `agentgauge init`, or pass --suite builtin")


def _agent(project: Project, name: str) -> Iterator[Diagnosis]:
    configured = project.agent(name)
    access = open_connector(project, name, configured, RunOptions()).access()
    search_path = access.search_path or os.pathsep.join(
        [os.environ.get("PATH", ""), os.path.dirname(sys.executable)]
    )
    in_image = project.app.sandbox == "container"
    missing = [
        program
        for program in access.programs
        if not (in_image or "{" in program or shutil.which(program, path=search_path))
    ]
    missing += [str(path) for path in _project_files(project, name) if not path.exists()]
    if missing:
        yield problem(
            f"agent {name}",
            f"not found: {', '.join(missing)}",
            "install it, or correct its path in the agent's entry",
        )
    else:
        yield ok(f"agent {name}", f"{configured.connector}; `agentgauge doctor --agent {name}` tries it")
    if configured.judge:
        yield _judge(f"judge of {name}", configured.judge)


def _project_files(project: Project, name: str) -> list[Path]:
    """The arguments that are nothing but a path in the project, as an agent's script is."""
    arguments = getattr(project.agent(name).params.value, "args", ())
    return [
        project.path(text)
        for text in arguments
        if text.startswith("{project_root}/") and text.count("{") == 1 and " " not in text
    ]


def _judges(project: Project) -> Iterator[Diagnosis]:
    for name, judge in project.judges.items():
        yield _judge(f"judge {name}", judge)
    if ambient := project.judge(None, None):
        yield _judge("judge from the environment", ambient)


def _judge(subject: str, judge: Deferred[JudgeSettings]) -> Diagnosis:
    if judge.problems:
        return problem(subject, "\n".join(map(str, judge.problems)), "export the variable")
    settings = judge.use()
    if settings.api_key_env and not os.environ.get(settings.api_key_env):
        return problem(
            subject, f"the variable {settings.api_key_env} is not set", f"export {settings.api_key_env}=..."
        )
    return ok(subject, settings.model)


def _programs(project: Project) -> Iterator[Diagnosis]:
    if git := shutil.which("git"):
        yield ok("git", git)
    else:
        yield warning("git", "not found, and tasks that use git need it", "install git")
    named = project.app.check_python
    if named and project.app.sandbox != "container" and not find_program(named, project.root):
        yield problem("check_python", f"{named} was not found", "correct it in config/app.yaml")


def _engine() -> Iterator[Diagnosis]:
    yield ok("sandbox", f"container, through {find_engine()}")


def _sandbox(project: Project) -> Iterator[Diagnosis]:
    kind = project.app.sandbox
    if kind == "none":
        yield warning(
            "sandbox",
            "none: agents can read the answers and your files",
            "remove `sandbox` from config/app.yaml",
        )
    elif kind == "container":
        yield from _guarded("sandbox", "install it", _engine)
    elif not (kernel := kernel_support()).landlock_abi:
        detail = (
            "this system has no Landlock, so only bundled agents run, unconfined, and only on bundled suites"
        )
        yield warning(
            "sandbox", detail, "use --sandbox container, or --sandbox none for an agent that you trust"
        )
    else:
        enforced = [DESCRIPTIONS[code] for code in kernel.enforced]
        yield ok("sandbox", "\n".join([f"native, Landlock ABI {kernel.landlock_abi}", *enforced]))
        if missing := [DESCRIPTIONS[code] for code in kernel.missing]:
            detail = "\n".join(["not in force on this system:", *missing])
            yield warning("sandbox", detail, "see docs/sandbox.md, or use --sandbox container")


def _folder(key: str, path: Path) -> Diagnosis:
    if obstacle := unwritable(path / "new"):
        fix = f"change its permissions, or {key} in config/app.yaml"
        return problem(key, f"{obstacle} is not a folder that can be written", fix)
    existing = next(filter(Path.exists, (path, *path.parents)))
    return ok(key, f"{path} can be written; {shutil.disk_usage(existing).free / 1e9:.1f} GB free")


def _console(project: Project) -> Iterator[Diagnosis]:
    server, seen_by_console = load_server(project)
    for name in seen_by_console.judges.keys() - project.judges.keys():
        yield _judge(f"judge {name}", seen_by_console.judges[name])
    address = f"{server.host}:{server.port}"
    try:
        family = socket.AF_INET6 if ":" in server.host else socket.AF_INET
        socket.create_server((server.host, server.port), family=family).close()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        yield warning(
            "console",
            f"cannot listen on {address}: {cause}",
            "pass --port to serve, or set port in config/server.yaml",
        )
    else:
        yield ok("console", f"{address} is free")
