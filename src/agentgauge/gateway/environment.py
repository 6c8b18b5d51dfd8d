"""The providers behind a gateway, and the variables and placeholders that lead an agent to it."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from agentgauge.llm.endpoint import Endpoint, key_in, provider_endpoint
from agentgauge.llm.providers import PROVIDERS, Provider, find_provider, provider_at, same_origin
from agentgauge.model.connector import Connector
from agentgauge.model.errors import UsageError
from agentgauge.model.settings import Agent, GatewayEntry, ProgramSettings

_VERSION = re.compile(r"/v\d\w*(/openai)?$")
# Their SDKs take an address without the API's version, and add it.
_OWN_DIALECT = ("anthropic", "gemini")
# Their SDKs take a bare host and add the whole path, while OpenAI's, at the same address, adds only its end.
_DOUBLED_PATHS = {
    "groq": re.compile(r"^/v1/openai(?=/v1/)"),
    "azure": re.compile(r"^(/v1|/deployments/[^/]+)/openai(?=/)"),
    "ollama": re.compile(r"^/v1(?=/(api|v1)/)"),
}
_ENDS_AN_ADDRESS = r"(?=/(v\d|chat/|responses|messages|models|embeddings)|/?(?![\w.:/-]))"
_SHORTEST_KEY = 8  # a shorter one is a word such as "dummy"


@dataclass(frozen=True, slots=True)
class ServedProvider:
    """A provider that a gateway stands before. Below `/NAME`, the gateway's paths are those below `root`."""

    provider: Provider
    endpoint: Endpoint
    model_swaps: dict[str, str] = field(default_factory=dict)  # see `rewriting.with_model`

    @property
    def name(self) -> str:
        return self.provider.name

    @property
    def _base(self) -> str:
        return self.endpoint.base_url.partition("?")[0].rstrip("/")

    @property
    def root(self) -> str:
        if self.name == "azure" and "/openai/deployments/" in self._base:
            return self._base.partition("/deployments/")[0]
        return _VERSION.sub("", self._base)

    def path_below_root(self, path: str) -> str:
        doubled = _DOUBLED_PATHS.get(self.name)
        return doubled.sub("", path) if doubled else path

    @property
    def query(self) -> str:
        return self.endpoint.base_url.partition("?")[2]

    @property
    def has_own_dialect(self) -> bool:
        return self.name in _OWN_DIALECT

    def url(self, origin: str, key: str) -> str:
        # Agents send a fixed word to a provider that needs no key, so there the address holds the trial's.
        prefix = f"{origin}/{self.name}" if self.provider.key_variables else f"{origin}/{key}"
        return prefix if self.has_own_dialect else prefix + self._base.removeprefix(self.root)

    def variables(self, url: str, key: str) -> dict[str, str]:
        addresses = (
            *self.provider.address_variables,
            "ANTHROPIC_API_URL" if self.name == "anthropic" else None,
        )
        keys = (*self.provider.key_variables, self.endpoint.key_variable)
        if self.endpoint.key_variable == "ANTHROPIC_AUTH_TOKEN":  # which goes in another header
            keys = keys[-1:]
        return {name: url for name in addresses if name} | {name: key for name in keys if name}


def served_for(connector: Connector, *, needs_keys: bool = True) -> list[ServedProvider]:
    """The real address and key of each of an agent's providers. Raises `UsageError` where one is missing."""
    own = {name: value for name, value in connector.env.items() if "{gateway_" not in value}
    variables = {**os.environ, **own}
    served: dict[str, ServedProvider] = {}
    for entry in connector.gateway:
        found = served_provider(entry, variables, needs_key=needs_keys)
        if served.setdefault(found.name, found) is not found:
            raise UsageError(f"`gateway` lists {found.name} twice; give each entry its own `provider`")
    return list(served.values())


def served_provider(entry: GatewayEntry, variables: Mapping[str, str], *, needs_key: bool) -> ServedProvider:
    known = find_provider(entry.provider) if entry.provider else provider_at(entry.base_url or "")
    is_azure = entry.api_key_env in PROVIDERS["azure"].key_variables
    provider = known or PROVIDERS["azure" if is_azure else "openai"]
    usual = provider_endpoint(provider, variables)
    address = provider.completed(entry.base_url or usual.base_url) or usual.require_key().base_url
    endpoint = Endpoint(address, provider)
    if name := entry.api_key_env:
        key = variables.get(name, "").strip() or (key_in(name) if needs_key else None)
        endpoint = replace(endpoint, key=key, key_variable=name)
    elif same_origin(endpoint.base_url, usual.base_url):  # a key goes only where it was given for
        endpoint = replace(usual, base_url=endpoint.base_url)
        if needs_key:
            endpoint.require_key()
    return ServedProvider(provider, endpoint)


def agent_settings(
    providers: Sequence[ServedProvider], origin: str, keys: Mapping[str, str]
) -> tuple[dict[str, str], dict[str, str]]:
    """The variables and the placeholders of a trial that has these keys, by provider."""
    variables: dict[str, str] = {}
    placeholders: dict[str, str] = {}
    has_openai = any(served.name == "openai" for served in providers)
    for served in reversed(providers):  # so that the first has the names that they share
        key = keys[served.name]
        url = served.url(origin, key)
        if not has_openai and not served.has_own_dialect:  # it is used through OpenAI's SDK
            variables |= {"OPENAI_API_KEY": key, **dict.fromkeys(PROVIDERS["openai"].address_variables, url)}
        variables |= served.variables(url, key)
        for suffix in ("", f"_{served.name}"):
            placeholders |= {f"gateway_url{suffix}": url, f"gateway_key{suffix}": key}
    return variables, placeholders


def placeholder_variables(providers: Sequence[ServedProvider]) -> dict[str, str]:
    """The variables that the agent gets, each with the placeholder of its value."""
    variables, placeholders = agent_settings(
        providers, "", {served.name: served.name for served in providers}
    )
    names = {value: f"{{{name}}}" for name, value in placeholders.items()}
    return {name: names[value] for name, value in variables.items()}


def with_gateway_settings(connector: Connector, providers: Sequence[ServedProvider]) -> Agent:
    """The agent, with the gateway's key and address wherever its program would be given the real ones."""
    if not providers:
        return connector.agent
    ours = placeholder_variables(providers)

    def rewritten(program: ProgramSettings) -> ProgramSettings:
        env = {name: text for name, text in program.env.items() if name not in ours or "{gateway_" in text}
        given = program.model_dump(include={"args", "stdin"}) | {"env": env}
        return program.model_copy(update=_with_placeholders(given, providers))

    entries = [
        GatewayEntry(
            provider=each.name, base_url=each.endpoint.base_url, api_key_env=each.endpoint.key_variable
        )
        for each in providers
    ]
    return replace(connector.with_program(rewritten), gateway=entries)


def _with_placeholders(value: Any, providers: Sequence[ServedProvider]) -> Any:
    if isinstance(value, dict):
        return {name: _with_placeholders(item, providers) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_placeholders(item, providers) for item in value]
    if isinstance(value, str):
        for served in providers:
            if len(key := served.endpoint.key or "") >= _SHORTEST_KEY:
                value = value.replace(key, f"{{gateway_key_{served.name}}}")
            base_url = served.endpoint.base_url.rstrip("/")
            address = re.escape(base_url) + _ENDS_AN_ADDRESS
            if (
                served.name in _DOUBLED_PATHS
                and served.provider.completed(host := "/".join(base_url.split("/")[:3])) == base_url
            ):
                address += f"|{re.escape(host)}{_ENDS_AN_ADDRESS}"
            value = re.sub(address, f"{{gateway_url_{served.name}}}", value)
    return value


def without_proxy() -> dict[str, str]:
    """The variables that keep an agent's requests to a loopback service away from the user's proxy."""
    variables = {name.lower(): value for name, value in os.environ.items()}
    if not any(variables.get(name) for name in ("http_proxy", "https_proxy", "all_proxy")):
        return {}
    listed = variables.get("no_proxy", "").strip()
    hosts = listed if listed == "*" else ",".join(filter(None, [listed, "127.0.0.1"]))
    return {"no_proxy": hosts, "NO_PROXY": hosts}
