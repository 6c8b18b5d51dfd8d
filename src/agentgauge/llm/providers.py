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

    @property
    def address(self) -> str:
        return self.address_in(os.environ)

    def address_in(self, variables: Mapping[str, str]) -> str:
        """A variable such as `OPENAI_BASE_URL` moves it: a key that is set beside one belongs there."""
        prefix = self.name.upper()
        names = f"{prefix}_BASE_URL", f"{prefix}_API_BASE", f"GOOGLE_{prefix}_BASE_URL"
        return next(filter(None, (variables.get(name, "").strip() for name in names)), self.base_url)


_KNOWN = (
    Provider(
        "openai", "https://api.openai.com/v1", ("OPENAI_API_KEY",), r"gpt-\d|chatgpt-|o\d(-|$)", "openai"
    ),
    Provider("anthropic", "https://api.anthropic.com/v1", ("ANTHROPIC_API_KEY",), "claude-", "anthropic"),
    Provider(
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "gemini-",
        "google",
    ),
    Provider("deepseek", "https://api.deepseek.com/v1", ("DEEPSEEK_API_KEY",), "deepseek-", "deepseek"),
    Provider(
        "dashscope", "https://dashscope.aliyuncs.com/compatible-mode/v1", ("DASHSCOPE_API_KEY",), "qwen|qwq-"
    ),
    Provider(
        "moonshot", "https://api.moonshot.cn/v1", ("MOONSHOT_API_KEY",), "kimi-|moonshot-", "moonshotai"
    ),
    Provider("openrouter", "https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",), None, "openrouter"),
    Provider("ollama", "http://127.0.0.1:11434/v1", ()),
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
)
PROVIDERS = {provider.name: provider for provider in _KNOWN}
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


def same_origin(one: str, other: str) -> bool:
    return one.strip().lower().split("/")[:3] == other.strip().lower().split("/")[:3]


def provider_at(base_url: str) -> Provider | None:
    return next((known for known in _KNOWN if same_origin(known.base_url, base_url)), None)


def endpoint_variables() -> list[str]:
    """The names of those that are set and could choose an endpoint or a model."""
    return [name for name in os.environ if name.endswith(("_BASE_URL", "_API_BASE", "_MODEL"))]


# For the CLIs that have no default of their own.
DEFAULT_MODELS = {
    "anthropic": "claude-sonnet-4-6",
    "openai": "gpt-5.4",
    "gemini": "gemini-3.1-pro-preview",
    "deepseek": "deepseek-v4-flash",
}
