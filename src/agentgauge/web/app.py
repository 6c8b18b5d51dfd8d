"""The console as an ASGI application: its guard, its errors and its routes."""

import sqlite3
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from agentgauge import __version__
from agentgauge.model.base import Recorded
from agentgauge.model.errors import AgentgaugeError, UsageError
from agentgauge.reports.rendering import ASSETS
from agentgauge.reports.words import Words
from agentgauge.support.output import printable
from agentgauge.web import pages, routes
from agentgauge.web.access import AccessGuard
from agentgauge.web.console import Console
from agentgauge.web.rendering import COOKIE_SECONDS, LANGUAGE_COOKIE, LANGUAGES, language, render
from agentgauge.web.services.errors import NotFound, Refused

MAX_BODY_BYTES = 8 << 20
_MOST_CAUSES = 10
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "private, no-cache",
}
_PUBLIC = ("/assets/", "/static/")  # the page that asks for the key needs them


class Error(Recorded):
    detail: str


def create_app(console: Console, access: AccessGuard) -> FastAPI:
    app = FastAPI(
        title="agentgauge",
        version=__version__,
        description="Send the key that `agentgauge serve` prints as a bearer token.",
        # Both pages load their scripts from elsewhere.
        docs_url=None,
        redoc_url=None,
        max_body_size=MAX_BODY_BYTES,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        separate_input_output_schemas=False,
    )
    app.state.console = console
    for router in routes.ROUTERS:
        app.include_router(
            router,
            prefix="/api",
            responses={"4XX": {"model": Error}},
            dependencies=[Depends(HTTPBearer(auto_error=False))],  # for the description; the guard checks it
        )
    for router in pages.ROUTERS:
        app.include_router(router, include_in_schema=False)
    app.mount("/assets", StaticFiles(directory=ASSETS))
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for kind in (AgentgaugeError, HTTPException, RequestValidationError, sqlite3.Error, OSError):
        app.add_exception_handler(kind, _explain)

    @app.middleware("http")
    async def guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        request.state.holds_key = access.holds_key(request)
        if access.is_foreign(request):
            response: Response = PlainTextResponse(
                "Refused: the Host or Origin is not this console's.\n", 403
            )
        elif access.admits(request) or request.scope["path"].startswith(_PUBLIC):
            response = await proceed(request)
            if request.state.holds_key and "token" in request.query_params:
                response.set_cookie(*access.cookie, max_age=COOKIE_SECONDS, httponly=True)
        else:
            response = _ask_for_key(request)
        if not _wants_json(request) and (lang := request.query_params.get("lang", "")) in LANGUAGES:
            response.set_cookie(LANGUAGE_COOKIE, lang, max_age=COOKIE_SECONDS)
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    return app


def _wants_json(request: Request) -> bool:
    return bool(request.scope["path"].startswith(("/api/", "/openapi.json")))


def _ask_for_key(request: Request) -> Response:
    _ = Words(language(request))
    if _wants_json(request):
        detail = _("This needs the key. Open the link that agentgauge serve printed, or send a bearer token.")
        response: Response = JSONResponse({"detail": detail}, 401)
    else:
        kept = [(name, value) for name, value in request.query_params.multi_items() if name != "token"]
        wrong = "token" in request.query_params
        response = render(request, "locked.html", 401, project_name="agentgauge", kept=kept, wrong_key=wrong)
    response.headers["www-authenticate"] = "Bearer"
    return response


def _invalid_field(found: dict[str, Any], _: Words) -> str:
    """One of pydantic's errors, in plain words where a form can cause it."""
    kind, limits = found["type"], found.get("ctx", {})
    if kind in ("missing", "string_too_short") or (kind == "string_type" and found["input"] is None):
        cause = _("This must be filled in.")
    elif kind == "string_too_long":
        cause = _("This holds at most {most} characters.", most=limits["max_length"])
    elif kind == "string_pattern_mismatch":
        cause = _("This holds a character that is not allowed, such as a space.")
    else:
        cause = found["msg"].removeprefix("Value error, ")
    return _("{name}: {value}", name=".".join(map(str, found["loc"][1:] or found["loc"])), value=cause)


def _explain(request: Request, error: Exception) -> Response:
    _ = Words(language(request))
    status, detail, headers = 400 if isinstance(error, UsageError) else 503, str(error), None
    if isinstance(error, Refused):
        status, detail = 404 if isinstance(error, NotFound) else 400, _(error.message, **error.values)
    elif isinstance(error, HTTPException):
        status, headers = error.status_code, error.headers
        detail = _("There is no such page.") if status == 404 else error.detail
    elif isinstance(error, RequestValidationError):
        status, detail = 422, "\n".join(_invalid_field(found, _) for found in error.errors()[:_MOST_CAUSES])
    elif isinstance(error, sqlite3.Error):
        status, detail = 409, _("The run file cannot be read: {cause}", cause=error)
    if _wants_json(request):
        return JSONResponse({"detail": printable(detail)}, status, headers)
    return render(request, "error.html", status, detail=detail, missing=status == 404)
