from hypothesis import given
from hypothesis import strategies as st

from agentgauge.llm.sse import Event, EventParser
from tests.splits import splits


def parsed(pieces):
    parser = EventParser()
    return [event for piece in pieces for event in parser.feed(piece)]


def test_follows_the_standard():
    stream = (
        b"\xef\xbb\xbfdata: one\r\ndata:two\r\n\r\n"
        b": a comment\nid: 7\nretry: 5\n\n"
        b"event: forgotten\n\n"
        b"event: note\rdata\rdata:  spaced: out\r\r"
        b"data: \xe2\x80\xa8\x0c\xff\n\n"
        b"data: never ended\n"
    )
    assert parsed([stream]) == [
        Event("message", "one\ntwo"),
        Event("note", "\n spaced: out"),
        Event("message", "\u2028\x0c\ufffd"),
    ]


def test_a_very_long_event_arrives_whole():
    (event,) = parsed([b"data: ", *[b"x" * 100] * 50_000, b"\n\n"])
    assert len(event.data) == 5_000_000


lines = st.text(st.characters(codec="utf-8", exclude_characters="\r\n"), max_size=8)


@given(
    st.lists(st.lists(lines, min_size=1, max_size=3), max_size=4),
    st.sampled_from(["\n", "\r", "\r\n"]),
    st.data(),
)
def test_any_text_survives_any_split(events, end, data):
    stream = "".join("".join(f"data: {line}{end}" for line in event) + f":ping{end}{end}" for event in events)
    assert [event.data for event in parsed(data.draw(splits(stream.encode())))] == list(
        map("\n".join, events)
    )


@given(
    st.lists(
        st.sampled_from([b"data:", b"event:", b"\r", b"\n", b"\xef\xbb\xbf", b"\xe4", b"\xbd\xa0", b"a"])
    ),
    st.data(),
)
def test_broken_bytes_parse_the_same_however_they_are_split(pieces, data):
    stream = b"".join(pieces)
    assert parsed(data.draw(splits(stream))) == parsed([stream])
