import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentgauge.connectors.json_lines import LineSplitter
from agentgauge.connectors.traces import atif
from agentgauge.connectors.traces.steps import seconds_of, step_of, unreadable
from agentgauge.llm.usage import usage_of
from agentgauge.model.trace import Step
from agentgauge.support.loose_json import parse

ATIF_KEYS = ("steps", "source", "message", "tool_calls", "observation", "results", "metrics", "extra")
KEYS = st.sampled_from([*Step.model_fields, *ATIF_KEYS, "input_tokens", "total_prompt_tokens"])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8)
VALUES = st.recursive(
    SCALARS | st.sampled_from(["OUTPUT", "agent", 10**400]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(KEYS | st.text(max_size=3), inner, max_size=6)
    ),
    max_leaves=15,
)


def assert_storable(step):
    assert Step.model_validate_json(step.model_dump_json()).kind == step.kind


@given(VALUES)
def test_any_json_makes_a_step_that_can_be_stored(value):
    assert_storable(step_of(parse(json.dumps(value))))


def test_a_trace_may_have_its_own_proxy_field_and_cannot_claim_to_have_been_proxied():
    step = step_of({"kind": "OUTPUT", "proxy": "http://squid:3128", "proxy_action": "mock"})
    assert (step.proxy_action, step.other_fields) == (None, {"proxy": "http://squid:3128"})


@given(st.lists(st.dictionaries(KEYS, VALUES, max_size=5), max_size=3), VALUES)
def test_any_atif_makes_steps_that_can_be_stored(entries, totals):
    steps, _ = atif.read(parse(json.dumps({"steps": entries, "final_metrics": totals})))
    for step in steps:
        assert_storable(step)


@given(st.text(min_size=1), st.integers(0, 2))
def test_the_texts_of_a_line_that_was_cut_short_are_recovered(text, lost):
    written = json.dumps({"command": text})
    assert list(unreadable(written[: len(written) - lost], "cut").input.values()) == [text]


@given(st.lists(st.text(), max_size=5), st.lists(st.integers(0, 100)))
def test_lines_are_the_same_however_the_bytes_are_split(texts, cuts):
    lines = [json.dumps(text, ensure_ascii=False) for text in texts]
    content, splitter = "\r\n".join(lines).encode(), LineSplitter()
    places = sorted({0, len(content), *(min(cut, len(content)) for cut in cuts)})
    chunks = [content[start:end] for start, end in zip(places, places[1:], strict=False)]  # noqa: RUF007
    assert [line for chunk in [*chunks, b""] for line in splitter.feed(chunk)] == lines


@pytest.mark.parametrize(
    "written",
    [
        1767225600,
        "1767225600",
        1767225600_000,
        1767225600 * 10**9,
        "2026-01-01T00:00:00Z",
        "2026-01-01 08:00+08:00",
    ],
)
def test_times(written):
    assert seconds_of(written) == 1767225600


@pytest.mark.parametrize(
    "written",
    [
        {"input_tokens": 100, "cached_tokens": 30, "output_tokens": 10},
        {"input_tokens": "100", "cached_tokens": "30", "output_tokens": "10"},
        {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 30}, "completion_tokens": 10},
        {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 30}, "output_tokens": 10},
        {
            "input_tokens": 65,
            "cache_read_input_tokens": 30,
            "cache_creation_input_tokens": 5,
            "output_tokens": 10,
        },
    ],
)
def test_usage_in_each_makers_names(written):
    usage = usage_of(written)
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (100, 30, 10)
