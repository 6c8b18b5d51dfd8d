import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentgauge.llm.dialects import CHAT, DIALECTS
from agentgauge.llm.faults import Transient
from agentgauge.llm.reply_reader import ReplyReader
from tests.scripted_model import sse
from tests.splits import splits


def read(pieces):
    stream = ReplyReader(CHAT)
    for piece in pieces:
        stream.feed(piece)
    return stream.finish()


def delta(**fields):
    return {"choices": [{"delta": fields, "finish_reason": None}]}


def fragment(arguments=None, name=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def reply_of(*events):
    return read(sse(*events, "[DONE]"))


A, B = '{"x": 1}', '{"y": 2}'
TWO_CALLS = {
    "interleaved": [
        fragment("", "a", index=0, id="1"),
        fragment("", "b", index=1, id="2"),
        *(fragment(text, index=index) for index, text in [(0, A[:3]), (1, B[:3]), (0, A[3:]), (1, B[3:])]),
    ],
    "no index": [
        fragment(A[:3], "a", id="1"),
        fragment(A[3:]),
        fragment(B[:3], "b", id="2"),
        fragment(B[3:]),
    ],
    "no index, interleaved by id": [
        fragment(A[:3], "a", id="1"),
        fragment(B[:3], "b", id="2"),
        fragment(A[3:], id="1"),
        fragment(B[3:], id="2"),
    ],
    "no index, interleaved, all repeated": [
        fragment(A[:3], "a", id="1"),
        fragment(B[:3], "b", id="2"),
        fragment(A[3:], "a", id="1"),
        fragment(B[3:], "b", id="2"),
    ],
    "no index and no id": [fragment(None, "a"), fragment(A), fragment(None, "b"), fragment(B)],
    "one index for all": [fragment(A, "a", index=0, id="1"), fragment(B, "b", index=0, id="2")],
    "name and id repeated": [
        *(fragment(text, "a", index=0, id="1") for text in (A[:3], A[3:], "")),
        fragment(B, "b", index=1, id="2"),
    ],
    "a new id on each fragment": [
        fragment(A[:3], "a", index=0, id="1"),
        fragment(A[3:], index=0, id="9"),
        fragment(B, "b", index=1, id="2"),
    ],
    "arguments as objects": [fragment({"x": 1}, "a", index=0), fragment({"y": 2}, "b", index=1)],
}


@pytest.mark.parametrize("events", TWO_CALLS.values(), ids=TWO_CALLS)
def test_assembles_tool_calls(events):
    first, second = reply_of(*events).tool_calls
    assert (first.tool, first.input, second.tool, second.input) == ("a", {"x": 1}, "b", {"y": 2})
    assert first.call_id != second.call_id


def test_a_call_without_arguments_is_not_merged_with_the_next():
    calls = reply_of(fragment("", "list_files"), fragment(A, "shell")).tool_calls
    assert [(call.tool, call.input) for call in calls] == [("list_files", {}), ("shell", {"x": 1})]


@pytest.mark.parametrize("text", ["{broken", "[1]", '{"x": NaN}', "[" * 5000, '{"x": "\\ud800"}'])
def test_bad_arguments_are_kept_but_not_sent_back(text):
    reply = reply_of(fragment(text, "a", id="1"))
    assert reply.tool_calls[0].input == text
    assert CHAT.history(reply)[0]["tool_calls"][0]["function"]["arguments"] == "{}"


@pytest.mark.parametrize("name", ["reasoning_content", "reasoning"])
def test_reasoning_goes_back_where_providers_want_it(name):
    signature = {"google": {"thought_signature": "s"}}
    with_call = reply_of(delta(**{name: "hm"}), fragment(A, "a", id="1", extra_content=signature))
    assert with_call.reasoning == CHAT.history(with_call)[0][name] == "hm"
    assert CHAT.history(with_call)[0]["tool_calls"][0]["extra_content"] == signature
    (answer,) = CHAT.history(reply_of(delta(**{name: "hm"}), delta(content="yes")))
    assert (name in answer) == (name == "reasoning_content")


@pytest.mark.parametrize(
    "content",
    [
        "<think>\nhm\n</think>\n\nyes",
        [{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}, {"type": "text", "text": "yes"}],
    ],
)
def test_reasoning_inside_the_content_is_not_part_of_the_answer(content):
    reply = reply_of(delta(content=content))
    assert (reply.reasoning, reply.content) == ("hm", "yes")


def test_a_surrogate_pair_may_span_two_chunks():
    assert reply_of(delta(content="\ud83d"), delta(content="\ude00 \ud83d")).content == "😀 \ufffd"


@pytest.mark.parametrize(
    ("reported", "expected"),
    [
        (
            {
                "prompt_tokens_details": {"cached_tokens": 60},
                "completion_tokens_details": {"reasoning_tokens": 4},
            },
            (100, 60, 10, 4, None),
        ),
        ({"prompt_cache_hit_tokens": 64, "prompt_tokens_details": None}, (100, 64, 10, 0, None)),
        ({"total_tokens": 150}, (100, 0, 50, 40, None)),
        ({"cost": 0.25, "is_byok": False}, (100, 0, 10, 0, 0.25)),
        ({"cost": 0.25, "is_byok": True}, (100, 0, 10, 0, None)),
    ],
)
def test_counts_tokens_once(reported, expected):
    early = delta(content="a") | {"usage": {"prompt_tokens": 100, "completion_tokens": 1}}
    usage = reply_of(early, {"usage": {"prompt_tokens": 100, "completion_tokens": 10} | reported}).usage
    counts = (usage.input_tokens, usage.cached_tokens, usage.output_tokens, usage.reasoning_tokens)
    assert (*counts, usage.cost_usd) == expected


def test_either_end_mark_is_enough():
    assert reply_of(delta(content="yes")).content == "yes"
    assert read(sse({"choices": [{"delta": {"content": "yes"}, "finish_reason": "stop"}]})).content == "yes"


@pytest.mark.parametrize(
    "pieces",
    [
        sse(delta(content="half")),
        sse("[DONE]"),
        sse(delta(content="half"), {"error": {"message": "overloaded"}}, "[DONE]"),
        sse({"choices": [{"delta": {}, "finish_reason": "error"}]}, "[DONE]"),
        sse(delta(content="half"), "{not json", "[DONE]"),
        sse(delta(content=7), "[DONE]"),
        [*sse(delta(content="half")), b"event: error\ndata: overloaded\n\n", *sse("[DONE]")],
    ],
)
def test_a_broken_stream_is_never_an_answer(pieces):
    with pytest.raises(Transient):
        read(pieces)


@given(st.lists(st.text(), min_size=1, max_size=3), st.text(), st.text(), st.data())
def test_the_reply_is_the_same_however_the_bytes_are_split(words, thought, path, data):
    arguments = json.dumps({"path": path}, ensure_ascii=False)
    events = [
        delta(reasoning_content=thought),
        *(delta(content=f".{word}") for word in words),
        fragment(arguments[:11], "read_file", id="1"),
        fragment(arguments[11:]),
    ]
    stream = b"".join(sse(*(json.dumps(event, ensure_ascii=False) for event in events), "[DONE]"))
    reply = read(data.draw(splits(stream.replace(b"\n", b"\r\n"))))
    assert reply == read([stream])
    assert (reply.reasoning, reply.content) == (thought if thought.strip() else "", "." + ".".join(words))
    assert reply.tool_calls[0].input == {"path": path}


def test_the_counts_that_an_anthropic_stream_starts_with_are_not_its_usage():
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 100, "output_tokens": 1}}}
    end = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}
    found = []
    for events in ([start], [start, end], [start, end | {"usage": {"output_tokens": 50}}]):
        reader = ReplyReader(DIALECTS["anthropic"])
        reader.feed(b"".join(sse(*events)))
        usage = reader.so_far().usage
        found.append((usage.output_tokens, usage.incomplete))
    assert found == [(1, True), (1, True), (50, False)]
