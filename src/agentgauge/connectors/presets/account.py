"""For a CLI that can use many providers: which one is meant, so that only its key is handed over."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from agentgauge.llm.providers import PROVIDERS, Provider, find_provider, infer_provider, known_provider
from agentgauge.model.settings import Agent

# For the CLIs that have no default of their own.
DEFAULT_MODELS = {
    "anthropic": "claude-sonnet-4-6",
    "openai": "gpt-5.4",
    "gemini": "gemini-3.1-pro-preview",
    "deepseek": "deepseek-chat",
}


@dataclass(frozen=True, slots=True)
class Account:
    provider: Provider
    model: str | None  # without the provider's name
    key: str | None
    base_url: str | None  # where it is not the provider's own


def choose_account(agent: Agent, variables: Mapping[str, str], usual: Sequence[str]) -> Account:
    """By `--provider`, else by the model's name, else by the variables that are set."""

    def first(*names: str) -> str | None:
        return next((variables[name].strip() for name in names if name in variables), None)

    def account(provider: Provider, model: str | None) -> Account:
        prefix = provider.name.upper()
        base_url = first(f"{prefix}_BASE_URL", f"{prefix}_API_BASE", f"GOOGLE_{prefix}_BASE_URL")
        return Account(provider, model, first(*provider.key_variables), base_url)

    prefix, _, rest = (agent.model or "").partition("/")
    named = known_provider(prefix) if rest else None
    if agent.provider:
        provider = find_provider(agent.provider)
        return account(provider, rest if named == provider else agent.model)
    if named:
        return account(named, rest)
    accounts = {name: account(PROVIDERS[name], agent.model) for name in (*usual, *PROVIDERS)}
    maker = accounts.get(infer_provider(agent.model or "") or "")
    if maker and maker.key:
        return maker
    if accounts["openai"].key and accounts["openai"].base_url:
        return accounts["openai"]
    return maker or next((found for found in accounts.values() if found.key), accounts[usual[0]])
