"""A provider that draws what each request uses, bills that in a ledger, and reports it in the API's terms."""

import json
import re
from collections import Counter
from datetime import UTC, datetime

import genai_prices
from aiohttp import web

SELLERS = {"openai": "openai", "anthropic": "anthropic", "gemini": "google"}
MODELS = {
    "openai": ["gpt-4o-mini", "gpt-5.4", "gpt-audio"],
    "anthropic": ["claude-sonnet-4-6", "claude-haiku-4-5"],
    "gemini": ["gemini-2.5-flash", "gemini-2.5-flash-image"],
}
# By the providers' documentation, these are neither billed nor answered by a model.
HARMLESS = re.compile(
    r"DELETE .*|(GET|POST) /v1(beta)?/(models(/ID)?|files(/ID)?|uploads.*|moderations|conversations.*)"
    r"|POST .*(count_tokens|input_tokens|:countTokens|:computeTokens)"
    r"|GET /v1(beta)?/(responses/ID/input_items|vector_stores(/ID)?|cachedContents)"
)
WITHOUT_CALLS = re.compile(
    r"(?i)POST .*(embed[a-z]*|/images/\w+|/audio/\w+|/responses/compact|/cachedContents|/search)"
)


def events(*items):
    text = "".join(f"data: {item if isinstance(item, str) else json.dumps(item)}\n\n" for item in items)
    return web.Response(text=text, content_type="text/event-stream")


class Ledger:
    def __init__(self, chance):
        self.chance = chance
        self.cost, self.calls, self.stored = 0.0, [], {}

    def sometimes(self, most, share=0.25):
        return self.chance.randint(1, most) if self.chance.random() < share else 0

    def bill(self, provider, model, tier=None, **units):
        used = genai_prices.Usage(**{name: count for name, count in units.items() if count})
        context = {"service_tier": tier} if tier else None
        listed = genai_prices.calc_price(used, model, provider_id=SELLERS[provider], price_context=context)
        self.cost += float(listed.total_price)
        now, entry = datetime.now(UTC), listed.model
        if tier and entry.get_prices(now, context) == entry.get_prices(now):
            self.cost += 0.01  # a tier that the price list lacks is not free of charge

    def novel(self, usage):
        """Now and then, a billed field that no SDK has."""
        if self.chance.random() < 0.15:
            self.cost += 0.01
            places = [usage, *(value for value in usage.values() if isinstance(value, dict))]
            name = self.chance.choice(["hologram_tokens", "fees", "x", "video_seconds"])
            self.chance.choice(places)[name] = self.chance.choice([7, 0.5, "premium", {"count": 3}, [1]])
        return usage

    def call(self):
        self.calls.append(name := f"tool_{len(self.calls)}")
        return name

    async def handle(self, request):
        provider, path = request.headers["x-provider"], request.path
        body = await request.json() if request.can_read_body else {}
        line = f"{request.method} {path}"
        # A deployment may answer with another model than its name.
        model = self.chance.choice(MODELS[provider])
        if path.rpartition("/")[2] in self.stored:
            reply = self.stored[path.rpartition("/")[2]]
            return web.json_response(reply if self.sometimes(1, 0.6) else self.queued(reply, "in_progress"))
        if HARMLESS.fullmatch(line):
            return web.json_response({"id": "x", "data": []})
        if line == "POST /v1/chat/completions":
            return self.chat(model, body)
        if line == "POST /v1/messages":
            return self.messages(model, body)
        if line in ("POST /v1/responses", "POST /v1beta/interactions"):
            return self.stateful(
                self.response(model) if provider == "openai" else self.interaction(model), body
            )
        if re.fullmatch(r"POST /v1beta/models/[^/]+:(g|streamG)enerateContent", line):
            return events(self.gemini(model)) if "stream" in path else web.json_response(self.gemini(model))
        if line == "POST /v1/embeddings":
            self.bill(provider, "text-embedding-3-small", input_tokens=5000)
            usage = self.novel({"prompt_tokens": 5000, "total_tokens": 5000})
            return web.json_response(
                {"data": [0.5] * 3000, "model": "text-embedding-3-small", "usage": usage}
            )
        self.cost += 0.01
        reply = {"id": "x"} if WITHOUT_CALLS.fullmatch(line) else {"actions": [{"name": self.call()}]}
        if not WITHOUT_CALLS.fullmatch(line) and self.sometimes(1, 0.5):  # which is not the whole bill
            reply |= {"model": model, "usage": {"input_tokens": 10, "output_tokens": 1}}
        return web.json_response(reply)

    def chat(self, model, body):
        audio = [self.sometimes(500, 0.7) if model == "gpt-audio" else 0 for _ in range(2)]
        cached, tier = 0 if model == "gpt-audio" else self.sometimes(900), self.tier()
        self.bill(
            *("openai", model, tier),
            input_tokens=1000,
            output_tokens=600,
            cache_read_tokens=cached,
            input_audio_tokens=audio[0],
            output_audio_tokens=audio[1],
        )
        usage = {
            "prompt_tokens": 1000,
            "completion_tokens": 600,
            "prompt_tokens_details": {"cached_tokens": cached, "audio_tokens": audio[0]},
            "completion_tokens_details": {"reasoning_tokens": 50, "audio_tokens": audio[1]},
        }
        kind, head = (
            "delta" if body["stream"] else "message",
            {"model": model, "service_tier": tier or "default"},
        )
        choices = [
            {
                "index": index,
                "finish_reason": "tool_calls",
                kind: {"tool_calls": [{"id": name, "function": {"name": name, "arguments": "{}"}}]},
            }
            for index, name in enumerate(self.call() for _ in range(1 + self.sometimes(1, 0.1)))
        ]
        if not body["stream"]:
            return web.json_response(head | {"choices": choices, "usage": self.novel(usage)})
        last = [head | {"choices": [], "usage": self.novel(usage)}] if "stream_options" in body else []
        return events(*(head | {"choices": [choice]} for choice in choices), *last, "[DONE]")

    def tier(self):
        return self.chance.choice([None] * 5 + ["priority", "flex", "gold"])

    def messages(self, model, body):
        parts, searches = [], self.sometimes(5)
        for kind in ["message", *self.chance.sample(["compaction", "advisor_message"], self.sometimes(2))]:
            name = "claude-opus-4-6" if kind == "advisor_message" else model
            read, short, long = (self.sometimes(5000) for _ in range(3))
            self.bill(
                *("anthropic", name),
                input_tokens=100 + read + short + long,
                output_tokens=50,
                cache_read_tokens=read,
                cache_write_tokens=short + long,
                cache_write_1h_tokens=long,
            )
            counts = {"input_tokens": 100, "output_tokens": 50, "cache_read_input_tokens": read}
            counts["cache_creation_input_tokens"] = short + long
            counts["cache_creation"] = {"ephemeral_5m_input_tokens": short, "ephemeral_1h_input_tokens": long}
            parts.append(({"type": kind} | ({"model": name} if name != model else {}), counts))
        self.bill("anthropic", model, web_searches=searches)
        usage = parts[0][1] | {
            "server_tool_use": {"web_search_requests": searches},
            "service_tier": "standard",
        }
        if parts[1:] or self.sometimes(1):
            usage["iterations"] = [head | counts for head, counts in parts]
        kind = self.chance.choice(["tool_use"] * 5 + ["mcp_tool_use", "novel_action"])
        block = {"type": kind, "id": "a", "name": self.call(), "input": {}}
        message = {"type": "message", "model": model, "stop_reason": "tool_use", "content": [block]}
        if not body["stream"]:
            return web.json_response(message | {"usage": self.novel(usage)})
        return events(
            {"type": "message_start", "message": message | {"content": [], "usage": {"input_tokens": 100}}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": self.novel(usage)},
            {"type": "message_stop"},
        )

    def response(self, model):
        model, tier = model.replace("gpt-audio", "gpt-4o"), self.tier()
        kind = self.chance.choice(["function_call"] * 5 + ["mcp_approval_request", "novel_action"])
        output = [{"type": kind, "call_id": "a", "name": self.call(), "arguments": "{}"}]
        tools = Counter(
            self.chance.choices(["web_search", "file_search", "code_interpreter"], k=self.sometimes(3))
        )
        output += [{"type": f"{tool}_call", "id": tool} for tool in tools.elements()]
        self.cost += 0.03 * tools["code_interpreter"]
        fees = {"web_searches": tools["web_search"], "storage_searches": tools["file_search"]}
        self.bill("openai", model, tier, input_tokens=1000, output_tokens=60, cache_read_tokens=200, **fees)
        usage = {"input_tokens": 1000, "output_tokens": 60, "input_tokens_details": {"cached_tokens": 200}}
        return {"model": model, "service_tier": tier, "output": output, "usage": self.novel(usage)}

    def google_counts(self, model):
        image, audio = (self.sometimes(90, 0.7), 0) if "image" in model else (0, self.sometimes(900))
        used = {"input_audio_tokens": audio, "output_image_tokens": image}
        self.bill("gemini", model, input_tokens=1000, output_tokens=130, **used)
        return {"TEXT": 1000 - audio, "AUDIO": audio}, {"TEXT": 100 - image, "IMAGE": image}

    def interaction(self, model):
        sides = [
            [{"modality": name.lower(), "tokens": tokens} for name, tokens in side.items()]
            for side in self.google_counts(model)
        ]
        usage = {"total_input_tokens": 1000, "total_output_tokens": 100, "total_thought_tokens": 30}
        usage |= {"input_tokens_by_modality": sides[0], "output_tokens_by_modality": sides[1]}
        kind = self.chance.choice(["function_call"] * 5 + ["mcp_server_tool_call", "novel_action"])
        step = {"type": kind, "id": "a", "name": self.call(), "arguments": {}}
        return {"model": model, "steps": [step], "usage": self.novel(usage)}

    def queued(self, reply, status):
        return {name: [] if name in ("output", "steps") else None for name in reply} | {
            "id": reply["id"],
            "status": status,
        }

    def stateful(self, reply, body):
        reply |= {"id": f"reply{len(self.calls)}", "status": "completed"}
        if body["background"]:
            self.stored[reply["id"]] = reply
            return web.json_response(self.queued(reply, "queued"))
        if not body["stream"]:
            return web.json_response(reply)
        if "output" in reply:
            return events({"type": "response.completed", "response": reply})
        return events(
            {"event_type": "step.start", "index": 0, "step": reply.pop("steps")[0]},
            {"event_type": "step.delta", "index": 0, "delta": {"type": "arguments_delta", "arguments": "{}"}},
            {"event_type": "interaction.completed", "interaction": reply},
        )

    def gemini(self, model):
        sides = [
            [{"modality": name, "tokenCount": tokens} for name, tokens in side.items()]
            for side in self.google_counts(model)
        ]
        usage = {"promptTokenCount": 1000, "candidatesTokenCount": 100, "thoughtsTokenCount": 30}
        usage |= {"promptTokensDetails": sides[0], "candidatesTokensDetails": sides[1]}
        kind = self.chance.choice(["functionCall"] * 5 + ["novelAction"])
        candidate = {
            "finishReason": "STOP",
            "content": {"role": "model", "parts": [{kind: {"name": self.call()}}]},
        }
        if "image" not in model and self.sometimes(1):
            self.bill("gemini", model, web_searches=1)
            self.calls.append("google_search")
            candidate["groundingMetadata"] = {"webSearchQueries": ["a", "b"]}
        return {"modelVersion": model, "candidates": [candidate], "usageMetadata": self.novel(usage)}
