"""Listens, and hands out the link."""

import errno
import ipaddress
import socket
import threading
import webbrowser
from collections.abc import Callable
from pathlib import Path

import uvicorn

from agentgauge.config.console_judges import console_folder
from agentgauge.model.errors import UsageError
from agentgauge.web.access import AccessGuard, is_loopback, stored_key, write_opener
from agentgauge.web.app import create_app
from agentgauge.web.console import Console
from agentgauge.web.rendering import LANGUAGES, templates
from agentgauge.web.services.judges import load_console
from agentgauge.web.services.results import Results


class Server:
    """Its socket is open once it is made, so the link works as soon as it is shown."""

    def __init__(self, root: Path, host: str | None, port: int | None, *, with_key: bool) -> None:
        settings, project = load_console(root)
        host = settings.host if host is None else host
        if not with_key and not is_loopback(host):
            raise UsageError(f"--no-auth works on loopback only, and {host!r} is not loopback")
        self._socket = _listen(host, settings.port if port is None else port)
        self._folder = console_folder(project)
        self.access = AccessGuard(host, stored_key(self._folder) if with_key else None)
        self.console = Console(project, Results(project.results_dir))

    @property
    def link(self) -> str:
        bound, port = self._socket.getsockname()[:2]
        host = "localhost" if ipaddress.ip_address(bound).is_unspecified else self.access.host
        address = f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
        return f"{address}?token={self.access.key}" if self.access.key else address

    def run(self, announce: Callable[[str], None], *, open_browser: bool) -> None:
        app = create_app(self.console, self.access)
        target = write_opener(self._folder, self.link).as_uri() if self.access.key else self.link
        announce(self.link)
        threading.Thread(target=self._prepare, daemon=True).start()
        if open_browser:
            threading.Thread(target=webbrowser.open, args=(target,), daemon=True).start()
        # No access log: it would hold the key.
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,
            ws="none",
            server_header=False,
            timeout_graceful_shutdown=3,
        )
        uvicorn.Server(config).run([self._socket])

    def _prepare(self) -> None:
        for env in map(templates, LANGUAGES):
            for name in env.list_templates():
                env.get_template(name)
        self.console.read_ahead()


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise UsageError(f"port {port} is in use; choose another with --port") from None
        raise UsageError(f"cannot listen on {host}:{port}: {error}") from None
    # Connections inherit it. Without it, a reply's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
