"""The gateway against a provider's ledger: the cost is right or unknown, and a call is seen or flagged."""

import asyncio
import contextlib
import random
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web

from agentgauge.gateway.environment import served_provider
from agentgauge.gateway.server import Gateway
from agentgauge.gateway.trial import TrialGateway
from agentgauge.llm.prices import Prices
from agentgauge.model.settings import GatewayEntry
from agentgauge.trial.clock import RoundClock
from tests.gateway.ledger import MODELS, Ledger

LINES = [line.split() for line in Path(__file__).with_name("endpoints.txt").read_text().splitlines()[1:]]
SDK_ENDPOINTS = [(provider, method, path) for provider, path, *methods in LINES for method in methods]
COMMON = [
    *(("openai", "POST", f"/v1/{path}") for path in ("chat/completions", "responses", "embeddings")),
    ("anthropic", "POST", "/v1/messages"),
    ("gemini", "POST", "/v1beta/interactions"),
    *(("gemini", "POST", f"/v1beta/models/MODEL:{how}enerateContent") for how in ("g", "streamG")),
]
WORDS = ["agents", "messages", "responses", "models", "files", "run", "ID", "interactions", "embeddings"]


def made_up(chance):
    path = "/".join(["/v1", "novel", *chance.choices(WORDS, k=chance.randint(0, 3))])
    return chance.choice(list(MODELS)), chance.choice(["GET", "POST", "PUT"]), path.replace("embeddings", "x")


@contextlib.asynccontextmanager
async def bench():
    """Gives a function that plays one trial's requests against a new ledger."""
    ledgers = []
    server = web.Server(lambda request: ledgers[-1].handle(request))
    listener = await asyncio.get_running_loop().create_server(server, "127.0.0.1", 0)
    url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
    entries = [GatewayEntry(provider=name, base_url=url) for name in MODELS]
    gateway = Gateway([served_provider(entry, {}, needs_key=False) for entry in entries])

    async def play(chance, endpoints):
        ledgers.append(ledger := Ledger(chance))
        request = SimpleNamespace(task=SimpleNamespace(id="t"), repeat=1, budget=None)
        gateway.admit(trial := TrialGateway(request, MODELS, RoundClock(60), Prices({})))
        for provider, method, path in endpoints:
            model, headers = MODELS[provider][0], {"x-api-key": trial.keys[provider], "x-provider": provider}
            address = f"/{provider}{path.replace('MODEL', model)}"
            body = {"model": model, "stream": chance.random() < 0.5, "background": chance.random() < 0.2}
            async with session.request(method, address, json=body, headers=headers) as response:
                assert response.status == 200, (method, path, await response.text())
                is_queued = '"queued"' in await response.text()
            for _ in range(chance.randint(0, 4) if is_queued else 0):
                async with session.get(f"{address}/{list(ledger.stored)[-1]}", headers=headers) as response:
                    await response.read()
        assert await trial.settle(None, last=True) is None
        return trial, ledger

    async with aiohttp.ClientSession(f"http://127.0.0.1:{await gateway.port()}") as session:
        yield play
    await gateway.close()
    listener.close()
    await server.shutdown(0.1)


def check(trial, ledger, endpoints):
    """Whether the cost is known, and whether the trace is whole."""
    total = trial.bill.total
    cost = total.cost_usd if total.tokens or total.incomplete else 0.0
    assert cost is None or cost == pytest.approx(ledger.cost, rel=1e-9), endpoints
    assert cost is not None or trial.bill.unknown, endpoints
    seen = Counter(step.tool for step in trial.steps.steps if step.kind == "TOOL_CALL")
    assert trial.unseen or all(seen[name] == n for name, n in Counter(ledger.calls).items()), endpoints
    return cost is not None, not trial.unseen


def test_every_endpoint_of_the_sdks_and_made_up_ones():
    async def main():
        chance = random.Random(1)
        async with bench() as play:
            for endpoint in [*SDK_ENDPOINTS, *(made_up(chance) for _ in range(150))]:
                check(*await play(chance, [endpoint]), endpoint)

    assert len(SDK_ENDPOINTS) > 700 and set(COMMON) <= set(SDK_ENDPOINTS)
    asyncio.run(main())


def test_the_common_endpoints_with_usual_and_made_up_usage():
    async def main():
        async with bench() as play:
            for seed in range(700):
                chance = random.Random(seed)
                endpoints = [COMMON[seed % len(COMMON)], *chance.choices(COMMON, k=seed % 2)]
                is_known, is_whole = check(*await play(chance, endpoints), (seed, endpoints))
                known[endpoints[0]] += is_known
                whole[endpoints[0]] += is_whole

    known, whole = Counter(), Counter()
    asyncio.run(main())
    # Of 100 trials each. To say "unknown" every time would satisfy the ledger too.
    assert min(known[each] for each in COMMON) >= 25 and min(whole[each] for each in COMMON) >= 40, (
        known,
        whole,
    )
