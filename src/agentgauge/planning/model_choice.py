"""What `--model` means for an agent: a name that it is told, or a change that the gateway makes."""

from collections.abc import Sequence
from dataclasses import replace

from agentgauge.gateway.environment import ServedProvider
from agentgauge.llm.providers import infer_provider
from agentgauge.model.connector import Connector
from agentgauge.model.errors import UsageError


def named_swaps(option: str | None) -> dict[str, str]:
    """The pairs of `FROM=TO,FROM=TO`. Empty for a plain name."""
    if not option or "=" not in option:
        return {}
    pairs = [[name.strip() for name in pair.split("=")] for pair in option.split(",")]
    if any(len(pair) != 2 or not all(pair) for pair in pairs):
        raise UsageError(f"--model {option} should be NAME, or FROM=TO with commas between pairs")
    return {pair[0]: pair[1] for pair in pairs}


def with_model_swaps(
    providers: Sequence[ServedProvider], connector: Connector, option: str | None
) -> list[ServedProvider]:
    if swaps := named_swaps(option):
        if not providers:
            raise UsageError(f"--model FROM=TO needs a `gateway` in the entry of {connector.agent.name}")
        return [replace(served, model_swaps=swaps) for served in providers]
    if not option or connector.applies_model:
        return list(providers)
    # Where the agent uses several providers, a model is only its maker's to serve.
    makers = [served for served in providers if served.name == infer_provider(option)] or providers
    return [replace(served, model_swaps={"": option}) if served in makers else served for served in providers]
