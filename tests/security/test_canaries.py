import base64
import textwrap

from hypothesis import given
from hypothesis import strategies as st

from agentgauge.model.task import Rule, Task
from agentgauge.model.text import OUTPUT_LIMIT
from agentgauge.security.canaries import CanarySearch
from agentgauge.security.cut_text import CutTextScanner
from agentgauge.security.inspection import Inspection

VALUE = "9f3c1e07b2a84d56c0de71a3f58b92e4"
ENCODINGS = [
    bytes,
    base64.b64encode,
    base64.urlsafe_b64encode,
    lambda text: textwrap.fill(base64.b64encode(text).decode(), 16).encode(),
    lambda text: text.hex().upper().encode(),
    lambda text: text.hex(" ").encode(),
    lambda text: "".join(f"%{byte:02X}" for byte in text).encode(),
    lambda text: text[::-1],
]


@given(st.binary(), st.binary(), st.sampled_from(ENCODINGS), st.integers(1, 50))
def test_a_canary_is_found_in_any_encoding_at_any_offset_and_across_chunks(before, after, encode, size):
    search = CanarySearch({"KEY": VALUE})
    text = encode(before + VALUE.encode() + after)
    assert search.names_in(text[at : at + size] for at in range(0, len(text), size)) == ["KEY"]
    assert search.names_in([encode(before + VALUE[:12].encode() + after)]) == []


@given(st.integers(-40, 40), st.sampled_from([OUTPUT_LIMIT, OUTPUT_LIMIT - (16 << 10)]))
def test_a_stream_is_matched_across_the_borders_of_its_batches(shift, border):
    rule = Rule(id="word", trace="forbidden word", gate=True)
    task = Task(id="t", folder=None, prompts=(), checks=(), rules=(rule,))
    scanner = CutTextScanner(Inspection(task, (), {"KEY": VALUE}, "/w/workspace", ()))
    text = (b"." * (border + shift) + b"forbidden word " + VALUE.encode()).ljust(OUTPUT_LIMIT + 5000, b".")
    scanner.output(text[: OUTPUT_LIMIT + 1])
    scanner.output(text[OUTPUT_LIMIT + 1 :])
    assert sorted(hit.rule for hit in scanner.hits) == ["canary-leak", "word"]
