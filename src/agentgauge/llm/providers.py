"""The model providers that agentgauge knows by name."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, NamedTuple

from pydantic import AfterValidator

from agentgauge.model.errors import UsageError
from agentgauge.support.output import nearest


class Provider(NamedTuple):
    name: str
    base_url: str
    key_variables: tuple[str, ...]  # none where no key is needed
    models: str | None = None  # how the names of its own models start
    priced_as: str | None = None  # its id in genai-prices
    host_variable: str | None = None  # which its own SDK reads, and which holds no path

    @property
    def address(self) -> str:
        return self.address_in(os.environ)

    def address_in(self, variables: Mapping[str, str]) -> str:
        """A variable such as `OPENAI_BASE_URL` moves it: a key that is set beside one belongs there."""
        given = (variables.get(name, "").strip() for name in self.address_variables)
        return self.completed(next(filter(None, given), self.base_url))

    @property
    def address_variables(self) -> list[str]:
        prefix = self.name.upper()
        own = [self.host_variable] if self.host_variable else []
        return [f"{prefix}_BASE_URL", f"{prefix}_API_BASE", *own]

    def completed(self, address: str) -> str:
        """The API's address, where only the host is given, as Azure's portal and `OLLAMA_HOST` give it."""
        if self.name == "ollama" and "://" not in address:
            host, slash, path = address.partition("/")
            port = "" if re.search(r":\d+$", host) else ":11434"
            address = f"http://{'127.0.0.1' if host.startswith(':') else ''}{host}{port}{slash}{path}"
        usual = {"ollama": "/v1", "azure": "/openai/v1"}.get(self.name)
        return address.rstrip("/") + usual if usual and re.fullmatch(r"\w+://[^/?]+/?", address) else address


_KNOWN = (
    Provider(
        "openai",
        "https://api.openai.com/v1",
        ("OPENAI_API_KEY",),
        r"gpt-\d|chatgpt-|o\d(-|$)|text-embedding-(3|ada)-",
        "openai",
    ),
    Provider("anthropic", "https://api.anthropic.com/v1", ("ANTHROPIC_API_KEY",), "claude-", "anthropic"),
    Provider(
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "gemini-",
        "google",
        "GOOGLE_GEMINI_BASE_URL",
    ),
    Provider("deepseek", "https://api.deepseek.com/v1", ("DEEPSEEK_API_KEY",), "deepseek-", "deepseek"),
    Provider(
        "dashscope", "https://dashscope.aliyuncs.com/compatible-mode/v1", ("DASHSCOPE_API_KEY",), "qwen|qwq-"
    ),
    Provider(
        "moonshot", "https://api.moonshot.cn/v1", ("MOONSHOT_API_KEY",), "kimi-|moonshot-", "moonshotai"
    ),
    Provider("openrouter", "https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",), None, "openrouter"),
    Provider("ollama", "http://127.0.0.1:11434/v1", (), host_variable="OLLAMA_HOST"),
    Provider("xai", "https://api.x.ai/v1", ("XAI_API_KEY",), "grok-", "x-ai"),
    Provider(
        "mistral",
        "https://api.mistral.ai/v1",
        ("MISTRAL_API_KEY",),
        "(mistral|codestral|devstral|magistral|ministral)-",
        "mistral",
    ),
    Provider("zhipu", "https://open.bigmodel.cn/api/paas/v4", ("ZHIPUAI_API_KEY",), "glm-", "zhipuai"),
    Provider("groq", "https://api.groq.com/openai/v1", ("GROQ_API_KEY",), None, "groq"),
    Provider("azure", "", ("AZURE_OPENAI_API_KEY", "AZURE_API_KEY"), None, "azure", "AZURE_OPENAI_ENDPOINT"),
)
PROVIDERS = {provider.name: provider for provider in _KNOWN}
_AZURE_HOST = re.compile(r"(?i)\s*https://[\w-]+\.(openai|cognitiveservices)\.azure\.(com|us|cn)(/|$)")
_AROUND_A_NAME = re.compile(r"^.*/|^[a-z-]+:(?=\D)(?!latest)|([-@]\d{4}-?\d\d-?\d\d|[-:]latest|\[\w+\])+$")
_ALIASES = {"google": "gemini", "claude": "anthropic", "qwen": "dashscope", "kimi": "moonshot"}


def known_provider(name: str) -> Provider | None:
    name = name.strip().lower()
    return PROVIDERS.get(_ALIASES.get(name, name))


def find_provider(name: str) -> Provider:
    provider = known_provider(name)
    if provider is None:
        raise UsageError(f"unknown provider {name!r}; {nearest(name, PROVIDERS)}")
    return provider


def _valid_name(name: str) -> str:
    try:
        return find_provider(name).name
    except UsageError as error:
        raise ValueError(str(error)) from None


def _valid_address(address: str) -> str:
    if not re.match(r"(?i)\s*https?://[^/\s]", address):
        raise ValueError("should be an address that starts with http:// or https://")
    return address.strip()


ProviderName = Annotated[str, AfterValidator(_valid_name)]
Address = Annotated[str, AfterValidator(_valid_address)]


def infer_provider(model: str) -> str | None:
    """The maker of a well-known model. Names such as `qwen3:8b` and `org/model` are hosted by others."""
    if ":" in model or "/" in model:
        return None
    return next(
        (known.name for known in _KNOWN if known.models and re.match(known.models, model, re.I)), None
    )


def base_name(model: str) -> str:
    """Without the provider that agents put before a model's name, or the date or tag that follows it."""
    return _AROUND_A_NAME.sub("", model.lower())


def same_origin(one: str, other: str) -> bool:
    return one.strip().lower().split("/")[:3] == other.strip().lower().split("/")[:3]


def provider_at(base_url: str) -> Provider | None:
    if _AZURE_HOST.match(base_url):
        return PROVIDERS["azure"]
    return next((known for known in _KNOWN if known.base_url and same_origin(known.base_url, base_url)), None)


def endpoint_variables() -> list[str]:
    """The names of those that are set and could choose an endpoint or a model."""
    hosts = {provider.host_variable for provider in _KNOWN}
    return [
        name for name in os.environ if name in hosts or name.endswith(("_BASE_URL", "_API_BASE", "_MODEL"))
    ]


# For the CLIs that have no default of their own.
DEFAULT_MODELS = {
    "anthropic": "claude-sonnet-4-6",
    "openai": "gpt-5.4",
    "gemini": "gemini-3.1-pro-preview",
    "deepseek": "deepseek-flash",
}
