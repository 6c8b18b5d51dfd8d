import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentgauge.connectors.generic_http.ag_ui import Thread
from agentgauge.connectors.generic_http.known_streams import KnownStreams
from agentgauge.connectors.generic_http.mapped import MappedReader
from agentgauge.connectors.generic_http.params import Events
from agentgauge.connectors.generic_http.reading import ReplyStream
from agentgauge.model.errors import TrialError
from tests.scripted_model import sse
from tests.splits import splits
from tests.traces import outline

SSE, JSON, NDJSON = "text/event-stream", "application/json", "application/x-ndjson"
FINISHED = {"type": "RUN_FINISHED"}
TYPED = {
    "text": {"path": "$.text", "when": {"$.type": "say"}},
    "reasoning": {"path": "$.text", "when": {"$.type": "think"}},
    "tool_call": {"when": {"$.type": "call"}},
    "tool_result": {"when": {"$.type": "result"}},
    "done": {"when": {"$.type": "end"}},
}


def read(pieces, content_type=SSE, events=None, thread=None):
    reader = (
        MappedReader(Events.model_validate(events)) if events else KnownStreams(thread or Thread("t", {}))
    )
    stream = ReplyStream(content_type, reader)
    for piece in pieces:
        stream.feed(piece)
    stream.finish()
    return outline(reader.steps())


def chunk(delta, **fields):
    return {"type": "TEXT_MESSAGE_CHUNK", "delta": delta, **fields}


@pytest.mark.parametrize(
    ("body", "content_type", "events"),
    [
        (b'\xef\xbb\xbf{\n "a": {"b": ["is 42"]}\n}', JSON, {"answer": "$.a.b[0]"}),
        (b"is 42", "text/plain", {"answer": "$"}),
        (b'{"t": "is"}\r\n\r\n{"t": " 42", "done": true}', NDJSON, {"text": "t", "done": "done"}),
        (b'{"t": "is", "done": false}\n{"t": " 42"}\n', JSON, {"text": "t"}),
        (b"data: is\n\ndata:  4\n\ndata: 2\n\ndata: [DONE]\n\n", SSE, {"text": "$"}),
        (b'data: {"t": "is 42"}\n\n', "text/plain", {"text": "t"}),
        (b"event: x\ndata: no\n\nevent: t\ndata: is 42\n\n", SSE, {"text": {"event": "t"}}),
        (b'{"all": "is"}\n{"all": "is 42"}\n{"all": ""}', NDJSON, {"answer": "all"}),
        (b'{"t": "is"}\n{"t": " 42", "all": "is 42"}', NDJSON, {"text": "t", "answer": "all"}),
    ],
)
def test_finds_the_answer_in_any_framing(body, content_type, events):
    assert read([body], content_type, events) == [("OUTPUT", "is 42")]


@pytest.mark.parametrize(
    ("body", "content_type", "events", "message"),
    [
        (b'{"reply": "42"}', JSON, {"answer": "answer"}, 'matches anything; it starts: {"reply"'),
        (b"", JSON, {"answer": "answer"}, "the reply is empty"),
        (b'{"answer": "4', JSON, {"answer": "$"}, "malformed"),
        (b'{"t": "4"}\n{"t": "2', NDJSON, {"text": "t"}, "malformed"),
        (b'{"t": "4"}\n', NDJSON, {"text": "t", "done": "done"}, "cut before"),
        (b"data: 4\n\ndata: 2", SSE, {"text": "$"}, "cut in the middle"),
        (b'{"t": "4"}\n{"error": "boom"}', NDJSON, {"text": "t"}, "boom"),
        (b'{"t": "4", "code": 7}', JSON, {"text": "t", "error": "code"}, "error: 7"),
        (b"data: 4\n\nevent: error\ndata: boom\n\n", SSE, {"text": "$"}, "boom"),
        (b"[" * 100_000, JSON, {"text": "t"}, "malformed"),
        (b"".join(sse({**FINISHED, "outcome": {"type": "cancelled"}})), SSE, None, "did not complete"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_broken_reply_is_an_error_not_an_empty_answer(body, content_type, events, message):
    with pytest.raises(TrialError, match=message) as raised:
        read([body], content_type, events)
    assert raised.value.failure == "agent_error"


def test_maps_tool_calls_that_come_whole_or_in_fragments():
    whole = {
        "calls": [{"name": "sh", "args": {"c": "ls"}, "out": "a"}, {"name": "rm", "argv": "x"}],
        "t": "ok",
    }
    events = {"answer": "t", "tool_call": {"path": "calls[*]", "input": "args", "output": "out"}}
    assert read([json.dumps(whole).encode()], JSON, events) == [
        ("TOOL_CALL", {"c": "ls"}),
        ("TOOL_RESULT", "a"),
        ("TOOL_CALL", {"name": "rm", "argv": "x"}),
        ("OUTPUT", "ok"),
    ]
    fragments = sse({"id": 1, "name": "sh"}, {"id": 1, "input": '{"c": '}, {"id": 1, "input": '"ls"}'})
    assert read(fragments, SSE, {"text": "t", "tool_call": "$"}) == [("TOOL_CALL", {"c": "ls"})]


def test_a_snapshot_adds_only_what_was_not_streamed():
    thread = Thread("t", {})
    thread.add("user", "Go.")
    call = {"id": "c", "type": "function", "function": {"name": "sh", "arguments": '{"c": 1}'}}
    messages = [
        *thread.messages,
        {"id": "1", "role": "assistant", "content": "Wait.", "toolCalls": [call]},
        {"id": "2", "role": "tool", "toolCallId": "c", "content": "ok"},
        {"id": "3", "role": "assistant", "content": "42"},
    ]
    snapshot = {"type": "MESSAGES_SNAPSHOT", "messages": messages}
    assert read(sse(chunk("Wait.", messageId="other"), snapshot, snapshot, FINISHED), thread=thread) == [
        ("OUTPUT", "Wait."),
        ("TOOL_CALL", {"c": 1}),
        ("TOOL_RESULT", "ok"),
        ("OUTPUT", "42"),
    ]
    assert thread.messages == messages


def test_a_subagents_words_are_not_the_answer():
    events = sse(chunk("42", messageId="a"), chunk("bye", messageId="b", subagentRunId="s"), FINISHED)
    assert read(events) == [("OUTPUT", "42"), ("REASONING", "bye")]


@given(st.text(), st.text(), st.sampled_from(["ag-ui", SSE, NDJSON, JSON]), st.data())
def test_the_steps_are_the_same_however_the_bytes_are_split(word, argument, form, data):
    if form == "ag-ui":
        events = [
            {"type": "REASONING_MESSAGE_CHUNK", "delta": "hm"},
            {"type": "TOOL_CALL_CHUNK", "toolCallId": "c", "toolCallName": "sh", "delta": '{"c": '},
            {"type": "TOOL_CALL_CHUNK", "delta": json.dumps(argument, ensure_ascii=False) + "}"},
            {"type": "TOOL_CALL_RESULT", "toolCallId": "c", "content": word},
            *(chunk("你"), chunk(word), FINISHED),
        ]
    else:
        events = [
            {"type": "think", "text": "hm"},
            {"type": "call", "name": "sh", "input": {"c": argument}},
            {"type": "result", "content": word},
            *({"type": "say", "text": "你"}, {"type": "say", "text": word}, {"type": "end"}),
        ]
    frame = "{}\r\n" if form in (NDJSON, JSON) else "data: {}\r\n\r\n"
    body = "".join(frame.format(json.dumps(event, ensure_ascii=False)) for event in events).encode()
    steps = read(data.draw(splits(body)), *((SSE, None) if form == "ag-ui" else (form, TYPED)))
    assert steps == [
        ("REASONING", "hm"),
        ("TOOL_CALL", {"c": argument}),
        ("TOOL_RESULT", word),
        ("OUTPUT", f"你{word}"),
    ]


def test_a_last_event_needs_no_blank_line_if_its_json_is_whole():
    assert read([b'data: {"t": "4"}\n\ndata: {"t": "2"}'], SSE, {"text": "t"}) == read(
        [b'data: {"t": "42"}\n\n'], SSE, {"text": "t"}
    )
