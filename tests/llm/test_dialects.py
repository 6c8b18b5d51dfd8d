import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentgauge.llm.dialects import ANTHROPIC, CHAT, DIALECTS, GEMINI, RESPONSES, dialect_at
from agentgauge.llm.dialects.base import MAX_TEXT_CHARS
from agentgauge.llm.faults import Transient
from agentgauge.llm.reasoning import split_reasoning
from agentgauge.llm.reply_reader import ReplyReader
from agentgauge.llm.usage import usage_of
from agentgauge.model.errors import TrialError
from tests.scripted_model import Request, Say, sse
from tests.scripted_replies import RENDERERS

USAGE = {
    "prompt_tokens": 100,
    "completion_tokens": 10,
    "prompt_tokens_details": {"cached_tokens": 60},
    "completion_tokens_details": {"reasoning_tokens": 4},
}
FULL = Say("On it, 好.", [("read", {"path": "a"}), ("list", {})], "Hm.", usage=USAGE)
every_form = pytest.mark.parametrize(
    ("dialect", "stream"), [(name, stream) for name in RENDERERS for stream in (False, True)]
)


def pieces_of(say, dialect, stream):
    method = "streamGenerateContent" if stream else "generateContent"
    path = f"/v1beta/models/m:{method}" if dialect == "gemini" else f"/v1/{DIALECTS[dialect].path}"
    body = {"model": "m", "stream": stream}
    assert dialect_at(path) is DIALECTS[dialect]
    assert (dialect_at(path).requested_model(path, body), dialect_at(path).is_streamed(path, body)) == (
        "m",
        stream,
    )
    return say.raw(Request("POST", path, {}, json.dumps(body).encode())).pieces


def fed(dialect, pieces):
    reader = ReplyReader(DIALECTS[dialect])
    for piece in pieces:
        reader.feed(piece)
    return reader


def brief(steps):
    return [
        (step.kind, step.tool, step.input) if step.kind == "TOOL_CALL" else (step.kind, step.content)
        for step in steps
    ]


@every_form
@pytest.mark.parametrize("size", [1, 7, 10_000])
def test_each_dialect_gives_the_same_reply_however_its_bytes_are_split(dialect, stream, size):
    body = b"".join(pieces_of(FULL, dialect, stream)).rstrip()  # some servers end without a blank line
    reply = fed(dialect, [body[start : start + size] for start in range(0, len(body), size)]).finish()
    assert brief(reply.steps) == [
        ("REASONING", "Hm."),
        ("OUTPUT", "On it, 好."),
        ("TOOL_CALL", "read", {"path": "a"}),
        ("TOOL_CALL", "list", {}),
    ]
    usage = reply.usage
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens, usage.reasoning_tokens) == (
        100,
        60,
        10,
        4,
    )
    assert (reply.model, reply.unfinished, reply.steps[-1].usage) == ("m", None, usage)


@every_form
@pytest.mark.parametrize(("reason", "failure"), [("length", "limit"), ("content_filter", "agent_error")])
def test_a_reply_that_the_provider_ended_is_no_answer(dialect, stream, reason, failure):
    reply = fed(dialect, pieces_of(Say("half", finish_reason=reason), dialect, stream)).finish()
    assert reply.unfinished.failure == failure


@pytest.mark.parametrize(
    ("dialect", "reason"),
    [("chat", "function_call_filter: MALFORMED_FUNCTION_CALL"), ("gemini", "MALFORMED_FUNCTION_CALL")],
)
def test_a_malformed_call_is_no_answer(dialect, reason):
    assert (
        fed(dialect, pieces_of(Say(finish_reason=reason), dialect, False)).finish().unfinished.failure
        == "agent_error"
    )


@pytest.mark.parametrize("dialect", RENDERERS)
def test_a_cut_stream_is_a_fault_that_keeps_what_came(dialect):
    pieces = pieces_of(Say("abcdef"), dialect, True)
    second_half = next(index for index, piece in enumerate(pieces) if b'"def"' in piece)
    reader = fed(dialect, [*pieces[:second_half], pieces[second_half][:-10]])
    with pytest.raises(Transient, match="cut"):
        reader.finish()
    assert reader.so_far().content == "abc"


@pytest.mark.parametrize(
    ("dialect", "event", "fault"),
    [
        ("anthropic", {"type": "error", "error": {"type": "overloaded_error", "message": "busy"}}, Transient),
        ("responses", {"type": "error", "code": "server_error", "message": "busy"}, Transient),
        (
            "responses",
            {"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}},
            TrialError,
        ),
        ("gemini", {"error": {"code": 503, "message": "busy"}}, Transient),
    ],
)
def test_an_error_within_a_stream_is_classified(dialect, event, fault):
    reader = fed(dialect, [pieces_of(FULL, dialect, True)[0], *sse(event)])
    assert reader.done
    with pytest.raises(fault):
        reader.finish()


def test_gemini_may_stream_a_list():
    chunks = [json.loads(piece[5:]) for piece in pieces_of(FULL, "gemini", True)]
    assert fed("gemini", [json.dumps(chunks, indent=2).encode()]).finish().content == FULL.content


@pytest.mark.parametrize(("dialect", "stream"), [("chat", False), ("responses", True)])
def test_a_huge_reply_is_read_in_bounded_memory_and_keeps_its_usage(dialect, stream):
    first, *others = b"".join(pieces_of(Say("@@"), dialect, stream)).split(b"@@")
    block = b"abcdefgh" * 8000 + b"\\u00e9\\"
    tracemalloc.start()
    reader = fed(dialect, [first])
    for rest in others:
        for _ in range(1000):
            reader.feed(block)
            reader.feed(b"n")
        reader.feed(rest)
    reply, peak = reader.finish(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * MAX_TEXT_CHARS < 1000 * len(block)
    assert (reply.clipped, reply.unfinished.failure, reply.usage.tokens) == (True, "limit", 110)


CONVERSATIONS = {
    CHAT: {
        "messages": [
            {"role": "developer", "content": "Be good."},
            {"role": "user", "content": [{"type": "text", "text": "Go."}]},
            {
                "role": "assistant",
                "tool_calls": [{"id": "1", "function": {"name": "rm", "arguments": '{"p": 1}'}}],
            },
            {"role": "tool", "tool_call_id": "1", "content": "Gone."},
        ]
    },
    RESPONSES: {
        "instructions": "Be good.",
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Go."}]},
            {"type": "reasoning", "summary": [], "encrypted_content": "x"},
            {"type": "function_call", "call_id": "1", "name": "rm", "arguments": '{"p": 1}'},
            {"type": "function_call_output", "call_id": "1", "output": "Gone."},
        ],
    },
    ANTHROPIC: {
        "system": [{"type": "text", "text": "Be good."}],
        "messages": [
            {"role": "user", "content": "Go."},
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "1", "name": "rm", "input": {"p": 1}}],
            },
            {
                "role": "user",
                "content": [
                    {
                        "type": "tool_result",
                        "tool_use_id": "1",
                        "content": [{"type": "text", "text": "Gone."}],
                    }
                ],
            },
        ],
    },
    GEMINI: {
        "systemInstruction": {"role": "user", "parts": [{"text": "Be good."}]},
        "contents": [
            {"role": "user", "parts": [{"text": "Go."}]},
            {"role": "model", "parts": [{"functionCall": {"id": "1", "name": "rm", "args": {"p": 1}}}]},
            {
                "role": "user",
                "parts": [{"function_response": {"id": "1", "name": "rm", "response": {"output": "Gone."}}}],
            },
        ],
    },
}


@pytest.mark.parametrize("dialect", CONVERSATIONS, ids=lambda dialect: dialect.name)
def test_a_request_gives_the_conversation_so_far(dialect):
    steps = [step for message in dialect.messages(CONVERSATIONS[dialect]) for step in dialect.steps(message)]
    assert brief(steps) == [
        ("PROMPT", "Be good."),
        ("PROMPT", "Go."),
        ("TOOL_CALL", "rm", {"p": 1}),
        ("TOOL_RESULT", "Gone."),
    ]
    assert (steps[0].source, steps[2].call_id, steps[3].call_id) == ("system", "1", "1")


def test_a_call_that_the_provider_ran_is_a_step_that_awaits_no_result():
    search = {"type": "web_search_call", "id": "ws", "action": {"query": "q"}, "status": "completed"}
    reply = fed("responses", [json.dumps({"output": [search]}).encode()]).finish()
    assert (brief(reply.steps)[0], reply.tool_calls) == (("TOOL_CALL", "web_search", {"query": "q"}), [])


WORDS = st.sampled_from(
    """role type content text parts messages input contents system tool_calls function name arguments id
    assistant model tool tool_use tool_result function_call function_call_output functionCall functionResponse
    response output choices message delta candidates usage index item reasoning thinking summary custom
    message_start content_block_start content_block response.output_item.done""".split()  # noqa: SIM905
)
ODD_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | WORDS | st.just("\ud83d"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=4),
)


@given(st.dictionaries(WORDS, ODD_JSON, max_size=5))
def test_no_json_breaks_a_dialect(data):
    for name, dialect in DIALECTS.items():
        for message in [data, *dialect.messages(data)]:
            assert all(step.model_dump_json() for step in dialect.steps(message))
        assert all(step.model_dump_json() for step in fed(name, sse(data)).so_far().steps)


@pytest.mark.parametrize(
    ("reported", "expected"),
    [
        ({"input_tokens": 10, "cache_read_input_tokens": 1000, "output_tokens": 5}, (1010, 1000, 5)),
        ({"prompt_tokens": 1010, "cache_read_input_tokens": 1000, "completion_tokens": 5}, (1010, 1000, 5)),
        ({"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 55}, (10, 0, 45)),
    ],
)
def test_a_payload_gives_one_usage_in_a_reply_and_in_a_trace(reported, expected):
    body = {"choices": [{"message": {"content": "yes"}}], "usage": reported}
    for usage in (usage_of(reported), fed("chat", [json.dumps(body).encode()]).finish().usage):
        assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == expected


@pytest.mark.parametrize(
    ("text", "reasoning", "answer"),
    [
        ("Bergen? No.\n</think>\n\nOslo", "Bergen? No.", "Oslo"),
        (" <thought>a</thought><think>b</think>Oslo", "a\nb", "Oslo"),
        ("<think>Oslo, maybe", "Oslo, maybe", ""),
        ("[THINK]a[/THINK]Oslo", "a", "Oslo"),
        ("Strip `</think>` first.", "", "Strip `</think>` first."),
        ("Write <think>a</think> first.", "", "Write <think>a</think> first."),
        ("```\n</think>\n```", "", "```\n</think>\n```"),
    ],
)
def test_reasoning_is_split_from_the_answer(text, reasoning, answer):
    assert split_reasoning(text) == (reasoning, answer)
