"""Judges that are added in the console. They hold a key's variable, never the key."""

import json
import os
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from agentgauge.config.project import Project, load_project, load_server
from agentgauge.config.reading import Deferred
from agentgauge.config.schemas import Name, ServerFile
from agentgauge.llm.providers import PROVIDERS
from agentgauge.model.base import Recorded, Written
from agentgauge.model.errors import Problem
from agentgauge.model.redaction import Redactor
from agentgauge.model.settings import JudgeSettings
from agentgauge.support.documents import read_json
from agentgauge.support.output import replacing
from agentgauge.web.services.errors import NotFound, Refused

MAX_JUDGES = 200
_saving = threading.Lock()


class ConsoleJudge(Written):
    model_config = ConfigDict(defer_build=False)  # FastAPI warns of a body that is built late

    base_url: str = Field(min_length=1, max_length=2000, examples=["http://127.0.0.1:11434/v1"])
    model: str = Field(min_length=1, max_length=200)
    api_key_env: str | None = Field(default=None, max_length=200)
    """The name of the variable that holds the key."""


class _JudgeFile(Written):
    judges: dict[Name, ConsoleJudge] = {}


class JudgeListing(Recorded):
    name: str
    base_url: str | None
    model: str | None
    api_key_env: str | None
    source: Literal["config", "console"]
    key_is_set: bool
    problems: list[str]


def console_folder(project: Project) -> Path:
    """The console's own folder. It lies in the results, which agents can neither read nor write."""
    return project.results_dir / ".console"


def _file(project: Project) -> Path:
    return console_folder(project) / "judges.json"


def _stored(project: Project) -> dict[str, ConsoleJudge]:
    if not _file(project).exists():
        return {}
    document = read_json(_file(project))
    return dict(document.validate(_JudgeFile, document.data).judges)


def load_console(root: Path) -> tuple[ServerFile, Project]:
    """server.yaml, and the project with the judges of its config alone."""
    return load_server(load_project(root))


def with_console_judges(project: Project) -> Project:
    """The project with the console's judges too, each checked again: the config may have changed."""
    added = {}
    for name, judge in _stored(project).items():
        try:
            _check(project, judge)
            added[name] = Deferred(JudgeSettings(**judge.model_dump()))
        except Refused as error:
            added[name] = Deferred(None, (Problem(_file(project), None, f"{name}: {error}"),))
    return replace(project, judges={**added, **project.judges})


def list_judges(project: Project) -> list[JudgeListing]:
    stored, listings = _stored(project), []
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
    _check(project, judge)
    with _saving:
        judges = _stored(project)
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
        judges = _stored(project)
        if judges.pop(name, None) is None:
            raise NotFound("No judge named {name} was added in the console.", name=name)
        _write(project, judges)


def _write(project: Project, judges: dict[str, ConsoleJudge]) -> None:
    with replacing(_file(project)) as out:
        json.dump({"judges": {name: judge.model_dump() for name, judge in judges.items()}}, out, indent=2)


def _check(project: Project, judge: ConsoleJudge) -> None:
    if not _is_plain_address(judge.base_url):
        raise Refused("The address must start with http:// or https://, and hold no password or query.")
    variable = judge.api_key_env
    if variable and (variable, _endpoint(judge.base_url)) not in {
        (name, _endpoint(url)) for name, url in _pairings(project)
    }:
        # The message leaves the variable out, in case it is a key that was pasted by mistake.
        raise Refused(
            "That key variable is not paired with this address. Give the variable's name, not the key. "
            "To pair them, start the console with NAME_API_KEY and NAME_BASE_URL both set, "
            "or add the judge to config/server.yaml."
        )


def _is_plain_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        reachable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(reachable) and url.isprintable() and not set(url) & set("@?#\\ ")


def _endpoint(url: str) -> str:
    """The address as it is compared. Its path counts too: one gateway may serve many accounts."""
    return url.strip().rstrip("/").removesuffix("/v1")


def _endpoint_settings(project: Project) -> list[Deferred[Any]]:
    parts: list[Deferred[Any] | None] = [*project.judges.values()]
    for agent in project.agents.values():
        parts += [agent.judge, agent.params]
    return [part for part in parts if part and not part.problems]


def _pairings(project: Project) -> Iterator[tuple[str, str]]:
    """Each key's variable, with an address that the config or the environment sends it to."""
    for part in _endpoint_settings(project):
        variable, url = getattr(part.value, "api_key_env", None), getattr(part.value, "base_url", None)
        if variable and url:
            yield variable, url
    for provider in (each for each in PROVIDERS.values() if each.address):
        yield from ((variable, provider.address) for variable in provider.key_variables)
    for variable, url in os.environ.items():
        if variable.endswith("_BASE_URL"):
            yield variable.removesuffix("BASE_URL") + "API_KEY", url


def usable_pairings(project: Project) -> dict[str, str]:
    """The variables that are set, with their addresses, for the form to suggest."""
    secrets = frozenset(secret for part in _endpoint_settings(project) for secret in part.secrets)
    return {
        variable: url
        for variable, url in _pairings(project)
        if os.environ.get(variable) and _is_plain_address(url) and _without_secrets(url, secrets) == url
    }
