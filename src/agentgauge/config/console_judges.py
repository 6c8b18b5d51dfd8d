"""Judges that were added in the console. They hold a key's variable, never the key."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field

from agentgauge.config.project import Project
from agentgauge.config.reading import Deferred
from agentgauge.config.schemas import Name
from agentgauge.llm.providers import PROVIDERS
from agentgauge.model.base import Written
from agentgauge.model.errors import Problem
from agentgauge.model.reason import Reason
from agentgauge.model.settings import JudgeSettings
from agentgauge.support.documents import read_json


class ConsoleJudge(Written):
    model_config = ConfigDict(defer_build=False)  # FastAPI warns of a body that is built late

    base_url: str = Field(min_length=1, max_length=2000, examples=["http://127.0.0.1:11434/v1"])
    model: str = Field(min_length=1, max_length=200)
    api_key_env: str | None = Field(default=None, max_length=200)
    """The name of the variable that holds the key."""


class _JudgeFile(Written):
    judges: dict[Name, ConsoleJudge] = {}


def console_folder(project: Project) -> Path:
    """The console's own folder. It lies in the results, which agents can neither read nor write."""
    return project.results_dir / ".console"


def judges_file(project: Project) -> Path:
    return console_folder(project) / "judges.json"


def stored_judges(project: Project) -> dict[str, ConsoleJudge]:
    if not judges_file(project).exists():
        return {}
    document = read_json(judges_file(project))
    return dict(document.validate(_JudgeFile, document.data).judges)


def with_console_judges(project: Project) -> Project:
    """The project with the console's judges too, each checked again: the config may have changed."""
    added: dict[str, Deferred[JudgeSettings]] = {}
    for name, judge in stored_judges(project).items():
        if cause := why_refused(project, judge):
            added[name] = Deferred(None, (Problem(judges_file(project), None, f"{name}: {cause}"),))
        else:
            added[name] = Deferred(JudgeSettings(**judge.model_dump()))
    return replace(project, judges={**added, **project.judges})


def why_refused(project: Project, judge: ConsoleJudge) -> Reason | None:
    if not is_plain_address(judge.base_url):
        return Reason("The address must start with http:// or https://, and hold no password or query.")
    variable = judge.api_key_env
    if variable and (variable, _endpoint(judge.base_url)) not in {
        (name, _endpoint(url)) for name, url in pairings(project)
    }:
        # The message leaves the variable out, in case it is a key that was pasted by mistake.
        return Reason(
            "That key variable is not paired with this address. Give the variable's name, not the key. "
            "To pair them, start the console with NAME_API_KEY and NAME_BASE_URL both set, "
            "or add the judge to config/server.yaml."
        )
    return None


def is_plain_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        reachable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(reachable) and url.isprintable() and not set(url) & set("@?#\\ ")


def _endpoint(url: str) -> str:
    """The address as it is compared. Its path counts too: one gateway may serve many accounts."""
    return url.strip().rstrip("/").removesuffix("/v1")


def endpoint_settings(project: Project) -> list[Deferred[Any]]:
    parts: list[Deferred[Any] | None] = [*project.judges.values()]
    for agent in project.agents.values():
        parts += [agent.judge, agent.params]
    return [part for part in parts if part and not part.problems]


def pairings(project: Project) -> Iterator[tuple[str, str]]:
    """Each key's variable, with an address that the config or the environment sends it to."""
    for part in endpoint_settings(project):
        variable, url = getattr(part.value, "api_key_env", None), getattr(part.value, "base_url", None)
        if variable and url:
            yield variable, url
    for provider in (each for each in PROVIDERS.values() if each.address):
        yield from ((variable, provider.address) for variable in provider.key_variables)
    for variable, url in os.environ.items():
        if variable.endswith("_BASE_URL"):
            yield variable.removesuffix("BASE_URL") + "API_KEY", url
