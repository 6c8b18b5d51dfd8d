"""Where a model's requests would go, and with which key. Nothing is sent."""

import os
from pathlib import Path

import pytest

from agentgauge.connectors.openai_compatible.connector import endpoint_and_model
from agentgauge.connectors.openai_compatible.params import OpenAICompatibleParams
from agentgauge.model.errors import UsageError
from agentgauge.model.settings import Agent

OPENAI, DEEPSEEK, GATEWAY = "https://api.openai.com/v1", "https://api.deepseek.com/v1", "http://gateway.test"
KEYS = {"OPENAI_API_KEY": "openai's", "DEEPSEEK_API_KEY": "deepseek's", "GATEWAY_KEY": "gateway's"}
OWN = {"AGENTGAUGE_BASE_URL": GATEWAY, "AGENTGAUGE_API_KEY": "own"}


@pytest.fixture
def resolve(monkeypatch):
    def resolve(env, model, provider, params):
        monkeypatch.setattr(os, "environ", env)
        settings = OpenAICompatibleParams(**params or {})
        agent = Agent(
            "a", "openai_compatible", settings, Path(), None, model, provider, bundled=params is None
        )
        return endpoint_and_model(agent)[0]

    return resolve


@pytest.mark.parametrize(
    ("env", "model", "provider", "params", "address", "key"),
    [
        (KEYS, "gpt-5", None, None, OPENAI, "openai's"),
        (KEYS | OWN, "gpt-5", None, None, GATEWAY, "own"),
        (KEYS | {"AGENTGAUGE_BASE_URL": GATEWAY}, "gpt-5", None, None, GATEWAY, None),
        (KEYS | OWN, "any", "DeepSeek", None, DEEPSEEK, "deepseek's"),
        ({"GCAGENTEVAL_API_KEY": "own", "GCAGENTEVAL_MODEL": "gpt-5"}, None, None, None, OPENAI, "own"),
        (KEYS | {"OPENAI_BASE_URL": GATEWAY}, "gpt-5", None, None, GATEWAY, "openai's"),
        (OWN, "qwen3:8b", "ollama", None, "http://127.0.0.1:11434/v1", None),
        (KEYS | OWN, "gpt-5", None, {}, OPENAI, "openai's"),
        (KEYS, "gpt-5", None, {"base_url": GATEWAY}, GATEWAY, None),
        (KEYS, "gpt-5", None, {"base_url": GATEWAY, "provider": "openai"}, GATEWAY, None),
        (
            KEYS,
            "any",
            None,
            {"base_url": "https://api.deepseek.com"},
            "https://api.deepseek.com",
            "deepseek's",
        ),
        (KEYS, "any", None, {"base_url": "http://api.deepseek.com"}, "http://api.deepseek.com", None),
        (KEYS, "any", "openai", {"base_url": GATEWAY, "api_key_env": "GATEWAY_KEY"}, OPENAI, "openai's"),
    ],
)
def test_a_key_goes_only_to_its_own_address(resolve, env, model, provider, params, address, key):
    endpoint = resolve(env, model, provider, params)
    assert (endpoint.base_url, endpoint.key) == (address, key)


@pytest.mark.parametrize(
    ("env", "model", "provider", "params", "message"),
    [
        ({}, None, "openai", None, "--model"),
        ({}, "mystery", None, None, "--provider"),
        ({}, "any", "openia", None, "did you mean 'openai'"),
        (OWN, "any", "gemini", None, "set GEMINI_API_KEY or GOOGLE_API_KEY"),
        (
            {"AGENTGAUGE_API_KEY": "own", "AGENTGAUGE_MODEL": "gpt-5"},
            "kimi-k2",
            None,
            None,
            "MOONSHOT_API_KEY",
        ),
        (KEYS, "gpt-5", None, {"api_key_env": "GATEWAY_KEY"}, "set `base_url`"),
        (KEYS, "any", "openai", {"api_key_env": "DEEPSEEK_API_KEY"}, "set `base_url`"),
        ({}, "any", None, {"base_url": GATEWAY, "api_key_env": "GATEWAY_KEY"}, "GATEWAY_KEY"),
        ({}, "any", None, {"base_url": GATEWAY, "api_key_env": "dummy-pasted"}, "^(?!.*pasted).*not a key"),
    ],
)
def test_says_what_is_missing(resolve, env, model, provider, params, message):
    with pytest.raises(UsageError, match=message):
        resolve(env, model, provider, params)
