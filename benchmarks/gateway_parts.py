"""The provider and the load of benchmarks/gateway.py, each a process of its own."""

import asyncio
import contextlib
import itertools
import json
import os
import random
import statistics
import sys
import time

import aiohttp
import psutil
from aiohttp import web

HEAD = {"id": "chatcmpl-1", "created": 1, "model": "gpt-4o"}
USAGE = {"prompt_tokens": 12_000, "completion_tokens": 20, "total_tokens": 12_020}
AT_ONCE = 16
_chance = random.Random(1)
_numbers = itertools.count()


def event(delta=None, finish=None, **more):
    choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
    data = HEAD | {"object": "chat.completion.chunk", "choices": choices} | more
    return f"data: {json.dumps(data)}\n\n".encode()


def whole(text):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return json.dumps(HEAD | {"object": "chat.completion", "choices": [choice], "usage": USAGE}).encode()


WORD, ENDING = event({"content": "word "}), [event({}, "stop"), event(usage=USAGE), b"data: [DONE]\n\n"]


async def reply(request):
    body = await request.read()
    streamed, cut = b'"stream":true' in body.replace(b" ", b""), False
    pieces = [WORD] * 20 + ENDING if streamed else [whole("word " * 20)]
    if b"huge" in body:
        before, after = whole("@").split(b"@")
        block = event({"content": "word " * 200}) * 100 if streamed else b"word " * 20_000
        blocks = [block] * (100_000_000 // len(block) + 1)
        pieces = blocks + ENDING if streamed else [before, *blocks, after]
    elif b"flaky" in body and _chance.random() < 0.3:
        if status := _chance.choice([429, 500, 503, 529, 0]):
            return web.json_response({"error": {"message": "try later"}}, status=status)
        pieces, cut = pieces[:5] if streamed else [pieces[0][:30]], True
    if len(pieces) == 1 and not cut:
        return web.Response(body=pieces[0], content_type="application/json")
    response = web.StreamResponse(
        headers={"content-type": "text/event-stream" if streamed else "application/json"}
    )
    await response.prepare(request)
    with contextlib.suppress(ConnectionError):  # the agent may hang up
        for piece in pieces:
            await response.write(piece)
    if cut:
        await asyncio.sleep(0.05)
        request.transport.close()
    return response


def conversation(streamed):
    """50 KB in 40 messages, of which the last is new."""
    roles = itertools.cycle(("user", "assistant"))
    messages = [{"role": next(roles), "content": f"{n} " + "Some ordinary words.\n" * 57} for n in range(40)]
    messages.append({"role": "user", "content": "Question @."})
    options = {"stream": True, "stream_options": {"include_usage": True}} if streamed else {}
    return json.dumps({"model": "gpt-4o", "messages": messages, **options}).encode()


async def ask(session, url, body):
    started = time.perf_counter()
    body = body.replace(b"@", b"%d" % next(_numbers))
    async with session.post(f"{url}/chat/completions", data=body) as response:
        assert (await response.read()).count(b"word") == 20, await response.text()
    return 1000 * (time.perf_counter() - started)


async def load(requests, peer, peer_key, urls):
    """For each address, the median latency of one request at a time, and the rate of many at once."""
    ours = next(up for up in psutil.Process().parents() if "agentgauge" in " ".join(up.cmdline()[:2]))
    servers = [psutil.Process(), ours, psutil.Process(peer)]
    keys = ["none", os.environ["OPENAI_API_KEY"], peer_key]
    results = {}
    async with aiohttp.ClientSession(headers={"content-type": "application/json"}) as session:

        async def in_a_row(url, body, count):
            return [await ask(session, url, body) for _ in range(count)]

        for mode in ("whole", "streamed"):
            body, found = conversation(mode == "streamed"), results.setdefault(mode, [])
            for url, key, server in zip(urls, keys, servers, strict=True):
                session.headers["authorization"] = f"Bearer {key}"
                await in_a_row(url, body, 10)
                latency = statistics.median(await in_a_row(url, body, requests // 4))
                cpu, started, each = sum(server.cpu_times()[:2]), time.perf_counter(), requests // AT_ONCE
                await asyncio.gather(*(in_a_row(url, body, each) for _ in range(AT_ONCE)))
                rate = each * AT_ONCE / (time.perf_counter() - started)
                cpu_ms = 1000 * (sum(server.cpu_times()[:2]) - cpu) / (each * AT_ONCE)
                found.append({"ms": latency, "rate": rate, "cpu_ms": cpu_ms})
    print(json.dumps(results))


if __name__ == "__main__":
    if sys.argv[1] == "provider":
        app = web.Application()
        app.router.add_post("/v1/chat/completions", reply)
        web.run_app(app, host="127.0.0.1", port=int(sys.argv[2]), access_log=None)
    else:
        asyncio.run(load(int(sys.argv[2]), int(sys.argv[3]), sys.argv[4], sys.argv[5:]))
