"""Decides where a request goes: to the gateway, back into the sandbox, to a mock, outside or nowhere."""

import contextlib
import ipaddress
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from yarl import URL

from agentgauge.gateway.environment import ServedProvider
from agentgauge.llm.endpoint import Endpoint
from agentgauge.model.http import HostRules, Mode, is_local, plain_host
from agentgauge.model.task import Task
from agentgauge.proxy.request import authority_of


class HostRoute(NamedTuple):
    mode: Mode
    is_named: bool  # by itself, not by a glob, so the agent did not make it up


class Router:
    """For the trials of one run."""

    def __init__(self, modes: Mapping[str, Mode], providers: Sequence[ServedProvider]) -> None:
        self.rules = HostRules(modes)
        usual = [ServedProvider(each.provider, Endpoint(each.provider.base_url)) for each in providers]
        self._roots: dict[str, list[tuple[str, str]]] = {}  # by host, each provider with its API's path
        for served in (*providers, *usual):
            if (root := URL(served.root)).host:
                self._roots.setdefault(authority_of(root), []).append(
                    (served.name, root.raw_path.rstrip("/"))
                )

    @property
    def needs_loopback(self) -> bool:
        """Whether requests to this machine must go through the proxy."""
        return bool(self.rules.loopback_ports) or any(host.startswith("127.") for host in self._roots)

    def provider_at(self, url: URL) -> tuple[str, str] | None:
        """The gateway's provider that the URL belongs to, and the rest of the URL."""
        for name, root in self._roots.get(authority_of(url), ()):
            if url.raw_path.startswith(f"{root}/"):
                return name, url.raw_path_qs.removeprefix(root)
        return None

    def route(self, url: URL, task: Task) -> HostRoute | None:
        """None for a host that the agent may not reach."""
        host = plain_host(url.host or "")
        rule = self.rules.find(host, url.port or 0)
        route = rule and HostRoute(rule.mode, not rule.is_glob)
        # A task that was made from a recording must not reach the live API.
        if route and route.mode == "record" and any(mock.names(authority_of(url)) for mock in task.mocks):
            route = HostRoute("mock", is_named=True)
        if not task.machine or task.machine.network or (route and route.mode == "mock"):
            return route
        if not _is_allowed(host, allowed := task.machine.allowed_hosts):
            return None
        # Only the user, and no task, can open this machine's own services to a trial.
        return route if route or is_local(host) else HostRoute("pass", host in allowed)


def _is_allowed(host: str, allowed: Sequence[str]) -> bool:
    """Harbor's entries are hosts, `*.domain`, addresses and ranges of addresses."""
    for entry in allowed:
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False):
                return True
        if fnmatchcase(host, plain_host(entry)):
            return True
    return False
