"""Sending requests to a model endpoint or an agent service."""

import contextlib
import ipaddress
import os
import ssl
from collections.abc import AsyncIterator, Iterable, Mapping
from contextvars import ContextVar
from fnmatch import fnmatchcase
from typing import Any
from urllib.request import getproxies_environment

import aiohttp
from aiohttp.typedefs import LooseHeaders
from yarl import URL

from agentgauge.llm.faults import Transient
from agentgauge.llm.retries import Paused
from agentgauge.model.errors import TrialError, UsageError
from agentgauge.model.failure import Failure
from agentgauge.model.http import HEADER_NAME
from agentgauge.model.reason import Reason, joined, map_quoted
from agentgauge.model.redaction import Redactor, is_secret, secrets_in
from agentgauge.support.output import one_line

CONNECT_SECONDS = 10
MAX_REPLY_BYTES = 64 << 20
CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_ERROR_BYTES = 16 << 10

NETWORK_ERRORS = (aiohttp.ClientError, TimeoutError)
NO_CONNECTION = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)

_paused: ContextVar[Paused] = ContextVar("paused")


def web_address(text: str) -> URL:
    try:
        url = URL(text.strip())
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise UsageError("base_url should be an address that starts with http:// or https://")
    return url


def shown(url: URL) -> str:
    """The address without the parts that may hold a key."""
    return str(url.with_user(None).with_query(None))


def without_keys(url: URL) -> str:
    """The address with the fields of its query that are no keys."""
    fields = [each for each in url.query.items() if not is_secret(*each)] if url.raw_query_string else []
    return str(url.with_user(None).with_query(fields))


def secrets_of(url: URL, headers: Mapping[str, str]) -> set[str]:
    return secrets_in(url.query) | secrets_in({**headers, "password": url.password or ""}) - {""}


def reported(error: TrialError, endpoint: str, secrets: Iterable[str], advice: str = "") -> TrialError:
    """The error, reworded as one short line that names the endpoint."""
    # Keys go before the cut, which could leave part of one.
    said = map_quoted(Redactor(secrets).text(str(error)), lambda text: one_line(text, 600))
    error.args = (joined([endpoint, said]) + advice,)
    return error


def checked_headers(headers: Mapping[str, str], url: URL) -> dict[str, str]:
    """The headers with their names in lower case, so that a later one replaces an earlier one."""
    checked = {name.lower(): value.strip() for name, value in headers.items()}
    for name, value in checked.items():
        if not HEADER_NAME.fullmatch(name) or not value.isprintable():
            raise UsageError(
                f"the header {name!r} holds a line break or another character that is not allowed"
            )
    if "authorization" in checked and (url.user or url.password):
        raise UsageError("base_url holds a user name, which cannot be sent beside a key; remove one of them")
    return checked


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host.rstrip('.')}".endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def _is_exempt(url: URL, no_proxy: str) -> bool:
    """Each entry is a host with its subdomains, a glob or a range of addresses. A host may have a port."""
    host = (url.host or "").lower()
    names = (host, f"{host}:{url.port}", f"[{host}]", f"[{host}]:{url.port}")
    for entry in no_proxy.lower().replace(",", " ").replace(";", " ").split():
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False):
                return True
        pattern = entry.lstrip(".").replace("[", "[[]")
        if any(fnmatchcase(name, each) for name in names for each in (pattern, f"*.{pattern}")):
            return True
    return False


def proxy_for(url: URL) -> URL | None:
    proxies = getproxies_environment()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or _is_loopback(url.host or "") or _is_exempt(url, proxies.get("no", "")):
        return None
    try:
        return web_address(proxy if "://" in proxy else f"http://{proxy}")
    except UsageError:
        raise UsageError(
            f"the proxy for {url.host} is not an HTTP proxy; set {url.scheme.upper()}_PROXY to one, "
            "or add the host to NO_PROXY"
        ) from None


def company_certificates() -> ssl.SSLContext | None:
    """A context that also trusts those in `CA_VARIABLES`. Python reads `SSL_CERT_FILE` by itself."""
    paths = {variable: path for variable in CA_VARIABLES if (path := os.environ.get(variable))}
    if not paths:
        return None
    context = ssl.create_default_context()
    for variable, path in paths.items():
        try:
            context.load_verify_locations(**{"capath" if os.path.isdir(path) else "cafile": path})
        except OSError as error:
            if variable != "NODE_EXTRA_CA_CERTS":  # Node goes on without a file that it cannot read
                raise UsageError(
                    f"{variable} names {path}, which gives no certificates: {error.strerror}"
                ) from None
    return context


class _Connector(aiohttp.TCPConnector):
    """Stops the round's clock while connecting, so that an unreachable host is never the agent's timeout."""

    async def connect(self, *args: Any, **options: Any) -> aiohttp.connector.Connection:
        with _paused.get()() as pause:
            connection = await super().connect(*args, **options)
            pause.counts = True
        return connection


class Transport:
    """The connections to one host. Redirects are not followed, since they would take the keys along."""

    def __init__(self, url: URL, *, silence_sec: float | None = None, keep_alive: bool = True) -> None:
        self._proxy = proxy_for(url)
        self._timeout = aiohttp.ClientTimeout(total=None, connect=CONNECT_SECONDS, sock_read=silence_sec)
        self._keep_alive = keep_alive
        self._certificates = company_certificates() if url.scheme == "https" else None
        self._session: aiohttp.ClientSession | None = None

    async def send(
        self, method: str, url: URL, headers: LooseHeaders, body: bytes | None, paused: Paused
    ) -> aiohttp.ClientResponse:
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=_Connector(
                    limit=0, force_close=not self._keep_alive, ssl=self._certificates or True
                ),
                cookie_jar=aiohttp.DummyCookieJar(),  # trials share nothing
                headers={"user-agent": "agentgauge"},
                timeout=self._timeout,
            )
        _paused.set(paused)
        return await self._session.request(
            method, url, headers=headers, data=body, proxy=self._proxy, allow_redirects=False
        )

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()
            self._session = None


async def chunks(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    size = 0
    while chunk := await response.content.readany():
        size += len(chunk)
        if size > MAX_REPLY_BYTES:
            raise TrialError(
                Failure.LIMIT,
                Reason("the reply is larger than the limit of {limit} MB", limit=MAX_REPLY_BYTES >> 20),
            )
        yield chunk


async def error_text(response: aiohttp.ClientResponse) -> str:
    """As much of an error's body as can be had: its status has already said what matters."""
    body = b""
    with contextlib.suppress(*NETWORK_ERRORS):
        while len(body) < _ERROR_BYTES and (chunk := await response.content.read(_ERROR_BYTES)):
            body += chunk
    return body.decode(errors="replace")


def describe(error: Exception) -> str:
    """A network error in words. aiohttp's own may hold the whole URL, keys included."""
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return Reason("no connection: the proxy answered HTTP {status}", status=error.status)
    if isinstance(error, aiohttp.ClientConnectorError):
        return Reason("no connection: {error}", error=error)
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return Reason("no connection within {seconds} s", seconds=CONNECT_SECONDS)
    if isinstance(error, TimeoutError):
        return Reason("it fell silent for too long")
    if isinstance(error, aiohttp.ClientResponseError):
        return Reason("the reply is not HTTP")
    return Reason("the connection was cut before the end of the reply")


def transient(error: Exception) -> Transient:
    """A network error, as a fault that is worth another attempt."""
    return Transient(describe(error), reached=not isinstance(error, NO_CONNECTION))
