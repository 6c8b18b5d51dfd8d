"""Turns a request into a page in its reader's language."""

import math
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, get_args
from urllib.parse import quote, urlencode

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse

from agentgauge import __version__
from agentgauge.model.settings import Language
from agentgauge.reports.rendering import environment
from agentgauge.reports.words import Words
from agentgauge.web.services.series import flaws, shown_model

LANGUAGES: tuple[str, ...] = get_args(get_args(Language)[0])
LANGUAGE_COOKIE = "agentgauge-lang"
COOKIE_SECONDS = 400 * 24 * 3600


def language(request: Request) -> str:
    """The language that was switched to, else the browser's."""
    accepted = [part.strip()[:2].lower() for part in request.headers.get("accept-language", "").split(",")]
    wishes = [request.query_params.get("lang"), request.cookies.get(LANGUAGE_COOKIE), *accepted]
    default: str = request.app.state.console.started_with.app.lang
    return next((wish for wish in wishes if wish and wish in LANGUAGES), default)


def url(path: str, /, **query: Any) -> str:
    given = {key: value for key, value in query.items() if value not in (None, "", False)}
    return quote(path) + (f"?{urlencode(given, doseq=True, errors='replace')}" if given else "")


@cache
def templates(lang: str) -> jinja2.Environment:
    env = environment(Words(lang), Path(__file__).with_name("templates"))
    env.filters.update(flaws=flaws, model=shown_model)
    env.globals.update(url=url, version=__version__)
    return env


class Paging(NamedTuple):
    page: int
    size: int
    total: int

    @classmethod
    def of(cls, page: int, size: int, total: int) -> "Paging":
        """The page asked for; past the end, the last one."""
        return cls(max(1, min(page, math.ceil(total / size))), size, total)

    @property
    def start(self) -> int:
        return (self.page - 1) * self.size

    @property
    def end(self) -> int:
        return min(self.start + self.size, self.total)


def render(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    query = {
        key: request.query_params.getlist(key) for key in request.query_params if key not in ("token", "lang")
    }

    def here(**changes: Any) -> str:
        """This page's address, with some of its parameters changed."""
        return url(request.scope["path"], **query | changes)

    name = request.app.state.console.started_with.app.project_name
    page = templates(language(request)).get_template(template)
    common = {"project_name": name, "here": here, "holds_key": request.state.holds_key}
    return HTMLResponse(page.render(common | values), status)
