"""A container's proxy settings, and the detection of network failures."""

import re
from collections.abc import Mapping

# Fails if a URL's server is unreachable. Without URLs, it tries the proxy or else DNS.
PROBE = """
import socket, ssl, sys, urllib.error, urllib.parse, urllib.request
socket.setdefaulttimeout(15)
for url in sys.argv[1:]:
    try:
        urllib.request.urlopen(urllib.request.Request(url, method="HEAD"))
    except OSError as error:
        if not isinstance(error, urllib.error.HTTPError) and not isinstance(error.args[0], ssl.SSLError):
            sys.exit(f"{url}: {error}")
if not sys.argv[1:]:
    proxies = urllib.request.getproxies()
    try:
        if proxy := proxies.get("https") or proxies.get("http"):
            address = urllib.parse.urlsplit(proxy if "//" in proxy else f"//{proxy}")
            socket.create_connection((address.hostname, address.port or 80))
        else:
            socket.getaddrinfo("agentgauge.invalid.", 80)
    except OSError as error:
        sys.exit(None if error.errno == socket.EAI_NONAME and not proxy else str(error))
"""
# How curl, apt, pip, uv, npm, git and wget word it.
_CUT_OFF = re.compile(
    r"(?i)could(?: not|n't) resolve (?:host|proxy|')|failure resolving|failure in name resolution|EAI_AGAIN"
    r"|name or service not known|unable to resolve host|dns error|network is unreachable|no route to host"
    r"|cannot connect to proxy|tunnel failed|failed to connect to (?!localhost|127\.)\S+\.\S+ port"
)


def bypassing_loopback(proxies: Mapping[str, str]) -> dict[str, str]:
    """The proxy variables for a container, whose own servers no proxy can reach."""
    listed = proxies.get("no_proxy") or proxies.get("NO_PROXY") or ""
    if not proxies or listed.strip() == "*":
        return dict(proxies)
    hosts = ",".join(filter(None, [listed, "localhost,127.0.0.1,::1"]))
    return {**proxies, "no_proxy": hosts, "NO_PROXY": hosts}


def is_cut_off(output: str) -> bool:
    """Whether a program's output says that it could not reach the network."""
    return bool(_CUT_OFF.search(output))
