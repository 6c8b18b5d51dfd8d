"""One session of two turns, with a sub-agent, as each real library recorded it."""

import gzip
import json
import random

import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from tests.recorded.samples import ANSWERS, DATA, USAGE, WHOLE, actions, conversations, turn, usage_of


def assert_whole(found, usage=USAGE):
    (conversation,) = found.values()
    assert (conversation.gap, conversation.fault) == ("", None)
    assert conversation.answers == ANSWERS
    assert actions(conversation.steps) == turn(7) + turn(8)
    assert usage_of(conversation) == usage
    said = [
        (s.round, s.content)
        for s in conversation.steps
        if s.kind != "REASONING" and not s.tool and not s.model_extra
    ]
    assert said == [(1, "Where is order 7?"), (1, ANSWERS[0]), (2, "And order 8?"), (2, ANSWERS[1])]
    assert not [step for step in conversation.steps if getattr(step, "source", None) == "history"]


@pytest.mark.parametrize("sample", [name for name in WHOLE if "bare" not in name])
def test_each_call_and_token_counts_once(sample):
    found = conversations(DATA / sample)
    assert list(found) == ["session-1"]
    # The older official instrumentation does not record cached tokens.
    assert_whole(found, (USAGE[0], 0, *USAGE[2:]) if "genai-v2" in sample else USAGE)


def test_requests_without_a_span_around_them_are_joined_by_their_calls():
    found = list(conversations(DATA / "openinference-bare+chat").values())
    assert [each.answers for each in found] == [
        [ANSWERS[0]],
        ["Thirty days."],
        [ANSWERS[1]],
        ["Thirty days."],
    ]
    assert [call for each in found for call in actions(each.steps)] == turn(7) + turn(8)
    assert sum(usage_of(each)[0] for each in found) == USAGE[0]


@pytest.mark.parametrize(
    ("sample", "setting"),
    [
        ("genai-silent+chat", "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"),
        ("genai-v2-silent+chat", "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"),
        ("openinference-silent+chat", "OPENINFERENCE_HIDE_INPUTS"),
    ],
)
def test_spans_without_content_name_the_setting(sample, setting):
    (conversation,) = conversations(DATA / sample).values()
    assert conversation.fault.failure == "task_error"
    assert setting in str(conversation.fault)
    assert usage_of(conversation)[0] == USAGE[0]


def otlp_spans(sample):
    data = TracesData.FromString(b"".join(gzip.decompress(f.read_bytes()) for f in (DATA / sample).iterdir()))
    resources = MessageToDict(data)["resourceSpans"]
    return [span for resource in resources for scope in resource["scopeSpans"] for span in scope["spans"]]


def request(spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("sample", ["genai+pydantic-ai", "openinference+langchain", "langfuse+chat"])
def test_order_files_and_overlap_change_nothing(tmp_path, sample, seed):
    chance, spans = random.Random(seed), otlp_spans(sample)
    spans += chance.sample(spans, 5)
    chance.shuffle(spans)
    (tmp_path / "a.jsonl").write_text(
        "\r\n".join(json.dumps(request([span])) for span in spans[::3]), "utf-8-sig"
    )
    (tmp_path / "b.json").write_text(json.dumps(request(spans[1::3]), indent=1))
    (tmp_path / "c.json.gz").write_bytes(gzip.compress(json.dumps([request(spans[2::3])]).encode()))
    assert_whole(conversations(tmp_path))


def test_the_collectors_length_prefixes_are_read(tmp_path):
    contents = [gzip.decompress(file.read_bytes()) for file in (DATA / "genai-v2+chat").iterdir()]
    (tmp_path / "all.binpb").write_bytes(b"".join(len(each).to_bytes(4) + each for each in contents))
    assert_whole(conversations(tmp_path), (USAGE[0], 0, *USAGE[2:]))


@pytest.mark.parametrize("sample", ["genai+pydantic-ai", "openinference+chat", "langfuse+langchain"])
def test_no_lost_span_hides_a_call_unnoticed(tmp_path, sample):
    spans = otlp_spans(sample)
    parents = {span.get("parentSpanId") for span in spans}
    for lost in spans:
        (tmp_path / "t.json").write_text(json.dumps(request([span for span in spans if span is not lost])))
        found = conversations(tmp_path).values()
        if lost["spanId"] in parents:
            assert any("is missing from the trace" in each.gap for each in found)
        else:
            calls = [call[:2] for each in found for call in actions(each.steps)]
            assert sorted(map(str, calls)) == sorted(str(call[:2]) for call in turn(7) + turn(8)), lost[
                "name"
            ]
