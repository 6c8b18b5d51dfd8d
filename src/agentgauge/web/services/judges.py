"""Lists, adds and removes the console's judges."""

import json
import os
import threading
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from agentgauge.config.console_judges import (
    ConsoleJudge,
    endpoint_settings,
    is_plain_address,
    judges_file,
    pairings,
    stored_judges,
    why_refused,
    with_console_judges,
)
from agentgauge.config.project import Project, load_project, load_server
from agentgauge.config.schemas import Name, ServerFile
from agentgauge.model.base import Recorded
from agentgauge.model.redaction import Redactor
from agentgauge.support.output import replacing
from agentgauge.web.services.errors import NotFound, Refused

MAX_JUDGES = 200
_saving = threading.Lock()


class JudgeListing(Recorded):
    name: str
    base_url: str | None
    model: str | None
    api_key_env: str | None
    source: Literal["config", "console"]
    key_is_set: bool
    problems: list[str]


def load_console(root: Path) -> tuple[ServerFile, Project]:
    """server.yaml, and the project with the judges of its config alone."""
    return load_server(load_project(root))


def list_judges(project: Project) -> list[JudgeListing]:
    stored, listings = stored_judges(project), []
    for name, judge in with_console_judges(project).judges.items():
        settings = judge.value if name in project.judges else stored.get(name)
        variable = settings.api_key_env if settings else None
        listings.append(
            JudgeListing(
                name=name,
                base_url=_without_secrets(settings.base_url, judge.secrets) if settings else None,
                model=settings.model if settings else None,
                api_key_env=variable,
                source="config" if name in project.judges else "console",
                key_is_set=bool(variable and os.environ.get(variable)),
                problems=[problem.cause for problem in judge.problems],
            )
        )
    return listings


def _without_secrets(url: str, secrets: frozenset[str]) -> str:
    return Redactor(secrets).text(url).partition("?")[0]


def save_judge(project: Project, name: str, judge: ConsoleJudge, *, overwrite: bool) -> None:
    try:
        name = TypeAdapter(Name).validate_python(name)
    except ValidationError:
        raise Refused("A name has 1 to 100 bytes and no slash, and does not start with . or -.") from None
    if name in project.judges or name.lower() == "none":
        raise Refused("The name {name} is taken by the config. Choose another.", name=name)
    if cause := why_refused(project, judge):
        raise Refused(cause.code)
    with _saving:
        judges = stored_judges(project)
        if name in judges and not overwrite:
            raise Refused(
                "There is a judge named {name} already. Edit it, or choose another name.", name=name
            )
        judges[name] = judge
        if len(judges) > MAX_JUDGES:
            raise Refused("The console holds at most {most} judges.", most=MAX_JUDGES)
        _write(project, judges)


def remove_judge(project: Project, name: str) -> None:
    with _saving:
        judges = stored_judges(project)
        if judges.pop(name, None) is None:
            raise NotFound("No judge named {name} was added in the console.", name=name)
        _write(project, judges)


def _write(project: Project, judges: dict[str, ConsoleJudge]) -> None:
    with replacing(judges_file(project)) as out:
        json.dump({"judges": {name: judge.model_dump() for name, judge in judges.items()}}, out, indent=2)


def usable_pairings(project: Project) -> dict[str, str]:
    """The variables that are set, with their addresses, for the form to suggest."""
    secrets = frozenset(secret for part in endpoint_settings(project) for secret in part.secrets)
    return {
        variable: url
        for variable, url in pairings(project)
        if os.environ.get(variable) and is_plain_address(url) and _without_secrets(url, secrets) == url
    }
