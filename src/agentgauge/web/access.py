"""Who may use the console. An agent under test can reach loopback, so being local is not enough."""

import hashlib
import hmac
import html
import ipaddress
import os
import secrets
import socket
from dataclasses import dataclass
from pathlib import Path

from fastapi import Request

_READING = ("GET", "HEAD")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _write_private(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.parent.chmod(0o700)
    (path.parent / ".gitignore").write_text("*\n", encoding="utf-8")
    with open(path, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)


def stored_key(folder: Path) -> str:
    """The key outlives the server, so that open pages and scripts still work after a restart."""
    file = folder / "key"
    if not file.exists() or len(file.read_bytes().strip()) < 32:
        _write_private(file, secrets.token_urlsafe(32) + "\n")
    return file.read_text(encoding="utf-8").strip()


def write_opener(folder: Path, link: str) -> Path:
    """A page that leads to the link. The browser gets this, since its arguments show in the process list."""
    file = folder / "open.html"
    target = html.escape(link)
    _write_private(
        file, f'<meta http-equiv="refresh" content="0;url={target}"><a href="{target}">Console</a>\n'
    )
    return file


def _same(given: str | None, secret: str) -> bool:
    return given is not None and hmac.compare_digest(given.encode(), secret.encode())


@dataclass(frozen=True)
class AccessGuard:
    host: str  # what the server listens on
    key: str | None

    def allows_host(self, header: str) -> bool:
        """A foreign name that resolves to this machine would let its site's scripts read the answers."""
        name = header.lower()
        name = name[1:].partition("]")[0] if name.startswith("[") else name.partition(":")[0]
        if is_loopback(name) or name == self.host.lower():
            return True
        if is_loopback(self.host):
            return False
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return name == socket.gethostname().lower()
        return True

    def is_foreign(self, request: Request) -> bool:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not self.allows_host(host) or origin not in (None, f"http://{host}", f"https://{host}"):
            return True
        # Another port of this host is another origin, but the same site. Links may lead here from anywhere.
        from_elsewhere = request.headers.get("sec-fetch-site") in ("same-site", "cross-site")
        return from_elsewhere and request.headers.get("sec-fetch-dest") != "document"

    def holds_key(self, request: Request) -> bool:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        given = [request.query_params.get("token"), bearer.strip() if scheme.lower() == "bearer" else None]
        return self.key is not None and any(_same(each, self.key) for each in given)

    @property
    def cookie(self) -> tuple[str, str]:
        """Browsers send cookies to every port of a host. So this one is not the key, and it only reads."""
        digest = hmac.new((self.key or "").encode(), b"cookie", hashlib.sha512).hexdigest()
        return f"agentgauge-{digest[:8]}", digest[64:]

    def admits(self, request: Request) -> bool:
        if self.key is None or self.holds_key(request):
            return True
        name, value = self.cookie
        return request.method in _READING and _same(request.cookies.get(name), value)
