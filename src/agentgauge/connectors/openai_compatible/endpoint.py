"""Works out where requests go and with which key. A key goes only to the address that it was given for."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from agentgauge.connectors.openai_compatible.params import OpenAICompatibleParams
from agentgauge.llm.providers import (
    PROVIDERS,
    Provider,
    find_provider,
    infer_provider,
    provider_at,
    same_origin,
)
from agentgauge.model.errors import UsageError
from agentgauge.model.settings import Agent
from agentgauge.support.product_variables import product_setting


class Endpoint(NamedTuple):
    base_url: str
    model: str
    provider: Provider | None
    key: str | None
    headers: Mapping[str, str] = {}


def endpoint_of(agent: Agent) -> Endpoint:
    return _from_environment(agent) if agent.bundled else _from_entry(agent, agent.params)


def _from_environment(agent: Agent) -> Endpoint:
    base_url, key, usual_model = map(product_setting, ("BASE_URL", "API_KEY", "MODEL"))
    model = agent.model or usual_model
    if not model:
        raise UsageError("no model is named; pass --model, or set AGENTGAUGE_MODEL")
    if base_url and not agent.provider:
        provider = provider_at(base_url)
        return Endpoint(base_url, model, provider, key or _unasked_key(provider, base_url))
    provider = _provider(agent.provider, model, "pass --provider, or set AGENTGAUGE_BASE_URL")
    usual_provider = infer_provider(usual_model or "")
    key_is_for = base_url or (PROVIDERS[usual_provider].address if usual_provider else provider.address)
    own_key = key if same_origin(key_is_for, provider.address) else None
    key = (provider.key() or own_key) if agent.provider else (own_key or provider.key())
    return Endpoint(provider.address, model, provider, key or _required_key(provider))


def _from_entry(agent: Agent, params: OpenAICompatibleParams) -> Endpoint:
    if not agent.model:
        raise UsageError("no model is named; set `model_id`, or pass --model")
    provider = find_provider(params.provider) if params.provider else None
    base_url = params.base_url or (provider and provider.address)
    if agent.provider:
        provider = find_provider(agent.provider)
        if base_url and not same_origin(base_url, provider.address):
            # The flag outranks the entry, whose key and headers were meant for another address.
            return Endpoint(provider.address, agent.model, provider, _required_key(provider))
    if not base_url:
        provider = provider or _provider(None, agent.model, "set `base_url` or `provider` in `params`")
        if params.headers or params.api_key_env not in (None, *provider.key_variables):
            raise UsageError("set `base_url` or `provider` in `params`, to say where its key and headers go")
        base_url = provider.address
    provider = provider or provider_at(base_url)
    if params.api_key_env:
        key = _key_in(params.api_key_env)
    elif "authorization" in map(str.lower, params.headers):
        key = None
    else:
        key = _unasked_key(provider, base_url)
    return Endpoint(base_url, agent.model, provider, key, params.headers)


def _provider(named: str | None, model: str, remedy: str) -> Provider:
    name = named or infer_provider(model)
    if name is None:
        raise UsageError(
            f"the provider of {model!r} is not known; {remedy} (providers: {', '.join(PROVIDERS)})"
        )
    return find_provider(name)


def _required_key(provider: Provider) -> str | None:
    key = provider.key()
    if provider.key_variables and not key:
        raise UsageError(f"no key for {provider.name}; set {' or '.join(provider.key_variables)}")
    return key


def _unasked_key(provider: Provider | None, base_url: str) -> str | None:
    return _required_key(provider) if provider and same_origin(provider.address, base_url) else None


def _key_in(variable: str) -> str:
    if key := os.environ.get(variable, "").strip():
        return key
    if variable.isidentifier() and (variable.isupper() or len(variable) < 20):
        raise UsageError(f"the variable {variable}, which `api_key_env` names, is not set")
    # It may be the key itself, so it is not repeated.
    raise UsageError("`api_key_env` should be the name of a variable that is set, not a key or ${VARIABLE}")
