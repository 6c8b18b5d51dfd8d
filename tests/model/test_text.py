from hypothesis import given
from hypothesis import strategies as st

from agentgauge.model.patterns import matches_any
from agentgauge.model.text import ClippedStream, fill


def test_placeholders_are_replaced_in_one_pass_and_other_braces_stay():
    values = {"prompt": "{workspace} $KEY", "workspace": "/w"}
    text = '{prompt} {workspace} {"a": {b}} $KEY $KEYS'
    assert fill(text, values, {"KEY": "{prompt}"}) == '{workspace} $KEY /w {"a": {b}} {prompt} $KEYS'


@given(st.lists(st.text("abc", max_size=30)))
def test_a_stream_keeps_its_head_and_tail_however_it_is_split(chunks):
    stream, whole = ClippedStream(20), "".join(chunks)
    for chunk in chunks:
        stream.feed(chunk.encode())
    cut = f"{whole[:10]}\n[... {len(whole) - 20:,} bytes cut ...]\n{whole[-10:]}"
    assert stream.text() == (whole if len(whole) <= 20 else cut)


def test_globs():
    assert matches_any("src/a/b.py", ["src"])
    assert matches_any("b.py", ["**/*.py"])
    assert not matches_any("src/b.py", ["*.py"])
    assert not matches_any("src2/b.py", ["src"])
    assert matches_any("a[1].txt", ["a[1].txt"])
