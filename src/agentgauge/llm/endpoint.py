"""Works out where requests go and with which key. A key goes only to the address that it was given for."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from agentgauge.llm.providers import (
    PROVIDERS,
    Provider,
    find_provider,
    infer_provider,
    known_provider,
    provider_at,
    same_origin,
)
from agentgauge.model.errors import UsageError
from agentgauge.support.product_variables import product_setting

UNKNOWN_ADDRESS = "http://recorded.invalid"  # stands in for a custom one, which may hold a key
_OFFLINE = ContextVar("offline", default=False)


def is_offline() -> bool:
    return _OFFLINE.get()


@contextlib.contextmanager
def keys_optional(offline: bool) -> Iterator[None]:
    """Endpoints that are made inside it need no key if `offline`, since nothing will be sent to them."""
    token = _OFFLINE.set(offline or _OFFLINE.get())
    try:
        yield
    finally:
        _OFFLINE.reset(token)


@dataclass(frozen=True, slots=True)
class Endpoint:
    base_url: str
    provider: Provider | None = None
    key: str | None = field(default=None, repr=False)
    key_variable: str | None = None  # where the key came from
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def custom_url(self) -> str | None:
        """The address, where it is not the provider's own."""
        return None if self.provider and self.base_url == self.provider.base_url else self.base_url

    @property
    def is_unset(self) -> bool:
        """Whether neither its key nor its address is set, as in a fork that replays offline."""
        needs_key = self.provider and self.provider.key_variables
        return self.base_url.startswith(UNKNOWN_ADDRESS) or bool(
            needs_key and not (self.key or self.custom_url)
        )

    def require_key(self) -> "Endpoint":
        """This endpoint. Raises `UsageError` if its provider needs a key and none was found."""
        if self.provider and not self.base_url:
            raise UsageError(f"no address for {self.provider.name}; set {self.provider.host_variable}")
        if not self.key and self.provider and (names := self.provider.key_variables) and not _OFFLINE.get():
            raise UsageError(f"no key for {self.provider.name}; set {' or '.join(names)}")
        return self


def provider_endpoint(provider: Provider, variables: Mapping[str, str] | None = None) -> Endpoint:
    """A provider's address and key, if it has one, as its usual variables give them."""
    source = os.environ if variables is None else variables
    key_variable = next((name for name in provider.key_variables if source.get(name, "").strip()), None)
    key = source[key_variable].strip() if key_variable else None
    return Endpoint(provider.address_in(source), provider, key, key_variable)


def resolve_endpoint(
    *,
    model: str | None = None,
    provider: str | None = None,
    base_url: str | None = None,
    api_key_env: str | None = None,
    headers: Mapping[str, str] | None = None,
    provider_flag: str | None = None,
) -> Endpoint:
    """The endpoint of an entry in the config. Raises `UsageError` where its address or key is missing."""
    known, headers = find_provider(provider) if provider else None, headers or {}
    if known:
        base_url = (
            known.completed(base_url or known.address) or provider_endpoint(known).require_key().base_url
        )
    if provider_flag:
        flagged = provider_endpoint(known := find_provider(provider_flag))
        if base_url and not same_origin(base_url, flagged.base_url):
            # The flag outranks the entry, whose key and headers were meant for another address.
            return flagged.require_key()
    if not base_url:
        known = known or _maker(model, "set `base_url` or `provider` in `params`")
        if headers or api_key_env not in (None, *known.key_variables):
            raise UsageError("set `base_url` or `provider` in `params`, to say where its key and headers go")
        base_url = known.address
    if known := known or provider_at(base_url):
        base_url = known.completed(base_url)
    endpoint = Endpoint(base_url, known, headers=headers)
    if api_key_env:
        return replace(endpoint, key=key_in(api_key_env), key_variable=api_key_env)
    if {"authorization", "x-api-key"} & set(map(str.lower, headers)) or not endpoint.provider:
        return endpoint
    usual = provider_endpoint(endpoint.provider)
    if not same_origin(usual.base_url, base_url):
        return endpoint
    return replace(usual, base_url=base_url, headers=headers).require_key()


def default_endpoint(model: str, provider_flag: str | None) -> Endpoint:
    """The endpoint of the `api` agent, which has no entry: from flags and the AGENTGAUGE_ variables."""
    base_url, key, usual_model = map(product_setting, ("BASE_URL", "API_KEY", "MODEL"))
    if base_url and not provider_flag:
        if not key:
            return resolve_endpoint(base_url=base_url)
        return Endpoint(base_url, provider_at(base_url), key, "AGENTGAUGE_API_KEY")
    remedy = "pass --provider, or set AGENTGAUGE_BASE_URL"
    endpoint = provider_endpoint(find_provider(provider_flag) if provider_flag else _maker(model, remedy))
    usual_maker = infer_provider(usual_model or "")
    key_is_for = base_url or (PROVIDERS[usual_maker].address if usual_maker else endpoint.base_url)
    if key and same_origin(key_is_for, endpoint.base_url) and not (provider_flag and endpoint.key):
        return replace(endpoint, key=key, key_variable="AGENTGAUGE_API_KEY")
    return endpoint.require_key()


class ChosenModel(NamedTuple):
    provider: Provider
    endpoint: Endpoint
    model: str | None  # without the provider's name


def choose_model(
    model: str | None, provider_flag: str | None, variables: Mapping[str, str], usual: Sequence[str]
) -> ChosenModel:
    """For a CLI that can use many providers: which one is meant, so that only its key is handed over.

    It goes by the flag, else by the model's name, else by the keys that are set, those of `usual` first.
    """
    prefix, _, rest = (model or "").partition("/")
    named = known_provider(prefix) if rest else None
    if provider := find_provider(provider_flag) if provider_flag else named:
        return ChosenModel(
            provider, provider_endpoint(provider, variables), rest if provider == named else model
        )
    found = {name: provider_endpoint(PROVIDERS[name], variables) for name in (*usual, *PROVIDERS)}
    name = infer_provider(model or "")
    if not (name and found[name].key) and found["openai"].key and found["openai"].custom_url:
        name = "openai"
    name = name or next((name for name in found if found[name].key), usual[0])
    return ChosenModel(PROVIDERS[name], found[name], model)


def _maker(model: str | None, remedy: str) -> Provider:
    if name := infer_provider(model or ""):
        return PROVIDERS[name]
    raise UsageError(f"the provider of {model!r} is not known; {remedy} (providers: {', '.join(PROVIDERS)})")


def key_in(variable: str) -> str:
    if (key := os.environ.get(variable, "").strip()) or _OFFLINE.get():
        return key
    if variable.isidentifier() and (variable.isupper() or len(variable) < 20):
        raise UsageError(f"the variable {variable}, which `api_key_env` names, is not set")
    # It may be the key itself, so it is not repeated.
    raise UsageError("`api_key_env` should be the name of a variable that is set, not a key or ${VARIABLE}")
