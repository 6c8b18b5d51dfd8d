"""Shapes that servers and older libraries write. Langfuse's follow its server's source."""

import csv
import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentgauge.model.errors import Problem, UsageError
from tests.recorded.samples import ANSWERS, DATA, USAGE, actions, conversations, turn, usage_of
from tests.recorded.test_libraries import assert_whole, otlp_spans, request


def observations():
    """What the server keeps of the spans that Langfuse's SDK sent."""
    for span in otlp_spans("langfuse+langchain"):
        sent = {each["key"]: each["value"].get("stringValue") for each in span["attributes"]}
        fields = {name: sent.get(f"langfuse.observation.{name}") for name in ("input", "output")}
        yield fields | {
            "id": span["spanId"],
            "traceId": span["traceId"],
            "parentObservationId": span.get("parentSpanId"),
            "type": sent["langfuse.observation.type"].upper(),
            "name": span["name"],
            "startTime": int(span["startTimeUnixNano"]) / 1e9,
            "endTime": int(span["endTimeUnixNano"]) / 1e9,
            "sessionId": sent["session.id"],
            "providedModelName": sent.get("langfuse.observation.model.name"),
            "usageDetails": json.loads(sent.get("langfuse.observation.usage_details") or "{}"),
        }


def snake(row):
    return {"".join(f"_{c.lower()}" if c.isupper() else c for c in key): value for key, value in row.items()}


@pytest.mark.parametrize("shape", ["table", "api", "download", "nested", "bucket", "csv"])
def test_langfuse_exports(tmp_path, shape):
    rows, file = list(observations()), tmp_path / ("e.csv" if shape == "csv" else "e.json")
    traces = [
        {"id": name, "timestamp": None, "bookmarked": False} for name in {row["traceId"] for row in rows}
    ]
    if shape == "csv":
        with file.open("w", newline="") as out:
            writer = csv.DictWriter(out, rows[0])
            writer.writeheader()
            writer.writerows(row | {"usageDetails": json.dumps(row["usageDetails"])} for row in rows)
    elif shape == "bucket":
        file.write_text("\n".join(json.dumps(snake(row)) for row in [*traces, *rows]))
    else:
        nested = [each | {"observations": [r for r in rows if r["traceId"] == each["id"]]} for each in traces]
        data = {
            "table": rows,
            "api": {"data": rows, "meta": {}},
            "download": {"observations": rows},
            "nested": nested,
        }
        file.write_text(json.dumps(data[shape]))
    assert_whole(conversations(file))


def test_a_trace_without_its_observations_has_an_answer_but_no_calls(tmp_path):
    row = {"id": "t", "timestamp": "2026-01-01T00:00:00Z", "bookmarked": False}
    (tmp_path / "t.json").write_text(json.dumps([row | {"input": {"question": "Hi"}, "output": "Hello"}]))
    (found,) = conversations(tmp_path).values()
    assert ([step.content for step in found.steps], found.gap) == (
        ["Hi", "Hello"],
        "the trace has no span of a model or a tool",
    )


def span(name, parent=None, at=0, **attributes):
    pairs = [
        {"key": key.replace("__", "."), "value": {"stringValue": str(v)}} for key, v in attributes.items()
    ]
    times = {
        "startTimeUnixNano": str((10 + at) * 10**9),
        "endTimeUnixNano": str((11 + at if parent else 99) * 10**9),
    }
    return {
        "traceId": "ab",
        "spanId": name,
        "parentSpanId": parent,
        "name": name,
        "attributes": pairs,
        **times,
    }


def read(tmp_path, *spans):
    (tmp_path / "t.json").write_text(json.dumps(request(list(spans))))
    return conversations(tmp_path)["ab"]


def test_the_user_asks_and_hears_what_the_outer_span_says(tmp_path):
    root = span(
        "a", openinference__span__kind="CHAIN", input__value="Refunds?", output__value="I cannot say."
    )
    listed = {
        "gen_ai.request.model": "m",
        "gen_ai.prompt.0.role": "user",
        "gen_ai.prompt.0.content": "Context: 30 days. Question: Refunds?",
        "gen_ai.completion.0.content": "30 days",
    }
    tool = span(
        "c",
        "a",
        2,
        gen_ai__operation__name="execute_tool",
        gen_ai__tool__name="audit",
        gen_ai__tool__call__arguments="{}",
    )
    found = read(tmp_path, root, span("b", "a", 1, **listed), tool)
    assert [(step.kind, step.content or step.tool) for step in found.steps] == [
        ("PROMPT", "Refunds?"),
        ("PROMPT", "Context: 30 days. Question: Refunds?"),
        ("REASONING", "30 days"),
        ("TOOL_CALL", "audit"),
        ("OUTPUT", "I cannot say."),
    ]
    assert found.usages[0].incomplete


def test_content_that_a_limit_cut_is_not_an_answer(tmp_path):
    cut = '[{"role": "assistant", "parts": [{"type": "text", "content": "We will refu'
    found = read(
        tmp_path, span("a", gen_ai__operation__name="chat", gen_ai__prompt="Hi", gen_ai__output__messages=cut)
    )
    assert "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT" in str(found.fault)


def test_a_later_turn_alone_has_the_earlier_one_as_history(tmp_path):
    spans = otlp_spans("openinference+chat")
    last = max(spans, key=lambda each: each["endTimeUnixNano"])["traceId"]
    (tmp_path / "t.json").write_text(json.dumps(request([each for each in spans if each["traceId"] == last])))
    (found,) = conversations(tmp_path).values()
    assert (found.answers, actions(found.steps)) == (ANSWERS[1:], turn(8))
    assert usage_of(found)[2] == USAGE[2] / 2
    assert [step.content for step in found.steps if getattr(step, "role", "") == "user"] == [
        "Where is order 7?"
    ]


@pytest.mark.parametrize("repeats_history", [False, True])
def test_chat_records_of_one_session_are_one_conversation(tmp_path, repeats_history):
    one, two = (
        [{"role": "user", "content": f"Q{n}"}, {"role": "assistant", "content": f"A{n}"}] for n in (1, 2)
    )
    usage = {"prompt_tokens": 10, "completion_tokens": 1}
    logged = [
        {"session_id": "s", "messages": each, "usage": usage} for each in (one, one * repeats_history + two)
    ]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, logged)))
    found = conversations(tmp_path)
    assert (list(found), found["s"].answers, usage_of(found["s"])[0]) == (["s"], ["A1", "A2"], 20)


VALUES = st.sampled_from([None, "", "x", 0, -1, 1e300, True, [], [1], {}, {"a": []}, "[", "\ud800", [[]]])


def places(data):
    items = data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ()
    for key, value in items:
        yield data, key
        yield from places(value)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.sampled_from(["otlp", "langfuse", "langsmith"]), st.integers(0, 10**6), VALUES)
def test_a_field_of_any_type_is_a_problem_and_never_a_crash(tmp_path_factory, kind, place, value):
    runs = gzip.decompress((DATA / "langsmith+chat/runs.jsonl.gz").read_bytes()).splitlines()[:4]
    records = {
        "otlp": lambda: [request(otlp_spans("genai+chat")[:3])],
        "langfuse": lambda: list(observations())[:4],
        "langsmith": lambda: list(map(json.loads, runs)),
    }[kind]()
    every = list(places(records))
    holder, key = every[place % len(every)]
    holder[key] = value
    file = tmp_path_factory.getbasetemp() / "fuzzed.jsonl"
    file.write_text("\n".join(map(json.dumps, records)))
    try:
        found = conversations(file)
    except UsageError:
        return
    for name, each in found.items():
        assert name.isprintable()
        assert isinstance(each, Problem) or all(step.model_dump_json() for step in each.steps)
