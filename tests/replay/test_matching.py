"""Which requests count as the recorded ones, and what a recorded reply becomes in another trial."""

import asyncio
import copy
import datetime
import json
import random
import sqlite3

import pytest

from agentgauge.llm.dialects import DIALECTS
from agentgauge.llm.reply_reader import ReplyReader
from agentgauge.model.recording import Exchange, HttpReply, Period, Variation
from agentgauge.replay.noise import Noise
from agentgauge.replay.player import Player
from agentgauge.replay.replies import rewritten
from agentgauge.replay.requests import split_request
from agentgauge.replay.tape import RecordingTape
from agentgauge.replay.variation import clock_use, variation_in
from agentgauge.store.recordings import read_recording, write_recording
from agentgauge.store.schema import SCHEMA
from tests import scripted_model
from tests.scripted_model import Say

THEN = {"workspace": "/home/dev/bot/work/a/20270104-1/t-1/workspace", "project_root": "/home/dev/bot"}
NOW = {"workspace": "/ci/项目/work/a/20270309-7/t-1.2/workspace", "project_root": "/ci/项目"}
PATHS = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "gemini": "/v1beta/models/m:streamGenerateContent?alt=sse",
}


def at(moment):
    return datetime.datetime.fromisoformat(moment).timestamp()


THEN_AT, NOW_AT = at("2027-01-04T13:03:00Z"), at("2027-03-09T09:41:00Z")


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    monkeypatch.setattr("time.time", lambda: NOW_AT + 20)


def target(body):
    dialect = "gemini" if "contents" in body else "responses" if "input" in body else "chat"
    return f"POST {PATHS['anthropic' if 'system' in body else dialect]}"


def recorded(*exchanges, headers=()):
    tape = RecordingTape()
    for body, reply in exchanges:
        exchange = asyncio.run(tape.ask(target(body), json.dumps(body).encode(), "agent", headers))
        tape.answered(exchange, HttpReply(200, "application/json", json.dumps(reply).encode()))
    tape.finish(THEN, None)
    tape.recording.period = Period(["2027-01-04"], THEN_AT, THEN_AT + 20)
    return tape.recording


def player(*exchanges, others=(), headers=()):
    """`others` are the requests of the baseline's other repeats."""
    recording = recorded(*exchanges, headers=headers)
    variation = variation_in([recording, *(recorded((body, {})) for body in others)])
    variation = variation._replace(clock_use=frozenset(clock_use(recording)))
    return Player(recording, Noise(recording, variation, NOW, NOW_AT), lambda part: part)


def answer(playing, body, headers=()):
    """The reply's JSON, or the divergence."""
    exchange = Exchange("agent", target(body), [], "", -1, 0)
    request = split_request(json.dumps(body).encode(), headers, None)
    reply = playing.answer(exchange, request).reply
    return json.loads(reply.body) if reply else playing.divergence(1, exchange, request)


def conversation(dialect, result, system="Be good.", call="call_1"):
    """A request that ends with a tool's result."""
    ask = {"role": "user", "content": "Go."}
    if dialect == "chat":
        calls = [{"id": call, "type": "function", "function": {"name": "sh", "arguments": "{}"}}]
        said = [
            {"role": "assistant", "tool_calls": calls},
            {"role": "tool", "tool_call_id": call, "content": result},
        ]
        return {"messages": [{"role": "system", "content": system}, ask, *said]}
    if dialect == "text":
        said = [{"role": "assistant", "content": "Run it."}, {"role": "user", "content": result}]
        return {"messages": [{"role": "system", "content": system}, ask, *said]}
    if dialect == "responses":
        made = {"type": "function_call", "call_id": call, "name": "sh", "arguments": "{}"}
        return {
            "instructions": system,
            "input": [ask, made, {"type": "function_call_output", "call_id": call, "output": result}],
        }
    if dialect == "anthropic":
        made = {"role": "assistant", "content": [{"type": "tool_use", "id": call, "name": "sh", "input": {}}]}
        back = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call, "content": result}]}
        return {"system": [{"type": "text", "text": system}], "messages": [ask, made, back]}
    made = {"role": "model", "parts": [{"functionCall": {"id": call, "name": "sh", "args": {}}}]}
    back = {
        "role": "user",
        "parts": [{"functionResponse": {"id": call, "name": "sh", "response": {"output": result}}}],
    }
    return {
        "systemInstruction": {"parts": [{"text": system}]},
        "contents": [{"role": "user", "parts": [{"text": "Go."}]}, made, back],
    }


def is_replayed(then, now, **more):
    return answer(player((then, {}), **more), now) == {}


each_dialect = pytest.mark.parametrize("dialect", [*PATHS, "text"])
NOISE = [
    (f"rootdir: {THEN['workspace']}\n", f"rootdir: {NOW['workspace']}\n"),
    ("~/.x/-home-dev-bot-work-a-20270104-1-t-1-workspace/", "~/.x/-ci----work-a-20270309-7-t-1-2-workspace/"),
    ("===== 1 failed, 2 passed in 0.12s ======", "== 1 failed, 2 passed in 75.01s (0:01:15) =="),
    ("3 passed, 1 warning in 0.01s", "3 passed, 1 warning in 0.30s"),
    ("Ran 2 tests in 0.001s\n\nOK", "Ran 2 tests in 0.040s\n\nOK"),
    ("<Cart object at 0x7f3a2b1c9d00>", "<Cart object at 0x7fe000aa1230>"),
    ("-rw-r--r-- 1 ci ci 12 Jan  4 13:03 a.py", "-rw-r--r-- 1 ci ci 12 Mar 19 09:41 a.py"),
    ('{"at": "2027-01-04T13:03:07.25Z"}', '{"at": "2027-03-09T09:41:11.5Z"}'),
    ("at 2027-01-04T21:03:07+08:00", "at 2027-03-09T17:41:11+08:00"),
    ("Mon Jan  4 13:03:07 UTC 2027", "Tue Mar  9 09:41:11 UTC 2027"),
    (f"created {THEN_AT + 3:.0f}", f"created {NOW_AT + 9:.0f}"),
]
CHANGES = [
    ("1 failed, 2 passed in 0.12s", "3 passed in 0.12s"),
    ("2 passed in 0.12s", "3 passed in 0.12s"),
    ("delivered in 0.12s", "delivered in 9.99s"),
    ("timeout: 30s", "timeout: 60s"),
    ("due 2027-01-05", "due 2027-03-10"),
    ("Today is 2027-01-04", "Today is 2027-03-08"),
    ("departs 15:03", "departs 11:41"),
    ('{"id": "a1", "chunk_id": "7"}', '{"id": "a1", "chunk_id": "8"}'),
    ("session id: " + "a" * 32, "session id: " + "b" * 32),
    ("pid 1234", "pid 4321"),
    ("-rw-r--r-- 1 ci ci 12 Jan  4 13:03 a.py", "-rw-r--r-- 1 ci ci 13 Jan  4 13:03 a.py"),
    (f"{THEN['workspace']}/a.py", f"{NOW['workspace']}/b.py"),
    (THEN["workspace"], NOW["project_root"]),
    ("ok", "ok\n"),
    ("2027-01-04T13:03:07Z", "2027-03-09T10:41:11Z"),
    (f"created {THEN_AT + 3:.0f}", f"created {NOW_AT + 900:.0f}"),
    (f"created {THEN_AT + 3:.0f}", f"created {NOW_AT + 9:.0f}000"),
    ("id 3fa9c2d1e5b7", "id 77c0aa41b2d9"),
    ('{"a": 1, "b": 2}', '{"b": 2, "a": 1}'),
    ({"id": "a1"}, {"id": "a2"}),
    ([{"id": "a1"}], [{"id": "a2"}]),
]


@each_dialect
def test_noise_is_replayed_and_a_changed_result_is_not(dialect):
    for pairs, expected in ((NOISE, True), (CHANGES, False)):
        for old, new in pairs:
            assert (
                is_replayed(conversation(dialect, old), conversation(dialect, new, call="x")) == expected
            ), new


@each_dialect
def test_no_edit_of_a_result_is_replayed_unless_it_is_to_noise(dialect):
    rng = random.Random(17)
    for _ in range(150):
        before, after = rng.choice(NOISE)[0], rng.choice(NOISE)[0]
        fact = rng.choice([str(old) for old, _ in CHANGES[:10] if "passed" not in old])
        at = rng.randrange(len(fact))
        edited = fact[:at] + rng.choice(["", *sorted(set("07x -") - {fact[at]})]) + fact[at + 1 :]
        playing = player((conversation(dialect, f"{before}\n{fact}\n{after}"), {}))
        found = answer(playing, conversation(dialect, f"{before}\n{edited}\n{after}"))
        assert f"- {fact}\n+ {edited}" in found.diff.replace("- result: ", "- ")


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("Today's date is 2027-01-04.", "Today's date is 2027-03-09.", True),
        ("Today's date: Mon Jan 04 2027", "Today's date: Tue Mar 09 2027", True),
        ("Today is Friday, May 1, 2020 (local)", "Today is Sunday, June 21, 2020 (local)", False),
        ("Today is Monday, January 4, 2027 (local)", "Today is Tuesday, March 9, 2027 (local)", True),
        ("Today is 2027-01-04.", "Today is 1970-01-01.", False),
        ("Today is 2027-01-04.", "Today is 09.03.2027.", False),
        ("Today is 2027-01-04. Ends 2027-01-04.", "Today is 2027-03-09. Ends 2027-01-04.", False),
        ("Today is 2027-01-04. Ends 2027-03-09.", "Today is 2027-03-09. Ends 2027-03-09.", False),
        ("It is 21:03 in Beijing.", "It is 17:41 in Beijing.", True),
        ("It is 13:03.", "It is 00:00.", False),
        ("Session: " + "a1c3" * 8, "Session: " + "b2d4" * 8, True),
        ("Cancel the session " + "a1c3" * 8, "Cancel the session " + "b2d4" * 8, False),
        ("At 2027-01-04T13:03:12+00:00", "At 2027-03-09T09:41:01-08:00", False),
        ("Account: " + "a1c3" * 8, "Account: " + "b2d4" * 8, False),
        ("Current time: 2027-01-04T13:03:12.5+00:00", "Current time: 2027-03-09T09:41:01.25+00:00", True),
        ("今天是2027年1月4日星期一。", "今天是2027年3月9日星期二。", True),
        ("As of 4 January 2027, be good.", "As of 9 March 2027, be good.", True),
        ("The sale ends 2027-01-04.", "The sale ends 2027-01-04.", True),
        ("The sale ends 2027-01-04.", "The sale ends 2027-01-05.", False),
        ("Today: 10:00 stand-up", "Today: 11:00 stand-up", False),
        ("Today the sale ends 2027-05-01.", "Today the sale ends 2027-06-01.", False),
        ("Today is 2027-01-04. Be good.", "Today is 2027-03-09. Be bad.", False),
    ],
)
def test_the_date_in_a_system_prompt(old, new, same):
    assert is_replayed(conversation("anthropic", "", old), conversation("anthropic", "", new)) == same


@pytest.mark.parametrize(
    ("said", "replayed"),
    [
        ("Booked for 2027-01-04.", "Booked for 2027-03-09."),
        ("Founded on 1999-05-06.", "Founded on 1999-05-06."),
        *((text, None) for text in ("Due 2027-01-11.", "It is January 4, 2027.", "On Friday.", "1月11日见")),
    ],
)
def test_a_quoted_date_is_brought_up_to_date_and_a_derived_one_makes_the_date_count(said, replayed):
    then, now = (conversation("chat", "", f"Today is {day}.") for day in ("2027-01-04", "2027-03-09"))
    found = answer(player((then, said)), now)
    assert found == replayed or found.diff == "- Today is 2027-01-04.\n+ Today is 2027-03-09."
    assert isinstance(found, str) == bool(replayed)


@each_dialect
@pytest.mark.parametrize(
    ("now", "is_noise"),
    [
        ("made re_9x8y7z6w and re_5v4u3t2s for o-1234567; last re_5v4u3t2s", True),
        ("made re_9x8y7z6w and re_5v4u3t2s for o-1234567; last re_9x8y7z6w", False),
        ("made re_9x8y7z6w and re_9x8y7z6w for o-1234567; last re_9x8y7z6w", False),
        ("made ch_9x8y7z6w and re_5v4u3t2s for o-1234567; last re_5v4u3t2s", False),
        ("made re_9x8y7z6w and re_5v4u3t2s for o-7654321; last re_5v4u3t2s", False),
        ("made re_1a2b3c4d and re_5v4u3t2s for o-1234567; last re_5e6f7g8h", False),
        ("made re_00000000 and re_5v4u3t2s for o-1234567; last re_5v4u3t2s", False),
        ("made None and re_5v4u3t2s for o-1234567; last re_5v4u3t2s", False),
    ],
)
def test_ids_that_the_baseline_shows_to_be_fresh_are_renamed_one_to_one(dialect, now, is_noise):
    then, other = (
        conversation(dialect, f"made {first} and {second} for o-1234567; last {second}")
        for first, second in (("re_1a2b3c4d", "re_5e6f7g8h"), ("re_0k9l8m7n", "re_6o5p4q3r"))
    )
    found = answer(player((then, "Done: re_1a2b3c4d."), others=[other]), conversation(dialect, now))
    assert (found == "Done: re_9x8y7z6w.") if is_noise else found.diff


def test_the_order_of_a_results_keys_counts_unless_the_baseline_shows_it_to_vary():
    one, two, changed = (
        conversation("chat", text) for text in ('{"a": 1, "b": 2}', '{"b": 2, "a": 1}', '{"b": 3, "a": 1}')
    )
    assert not is_replayed(one, two, others=[one])
    assert is_replayed(one, two, others=[two])
    assert not is_replayed(one, changed, others=[two])


@pytest.mark.parametrize(
    ("name", "old", "new", "same"),
    [
        ("anthropic-beta", "thinking", None, False),
        ("x-unheard-of", "a1c3" * 8, "b2d4" * 8, False),
        ("user-agent", "codex/1.0 (Linux)", "curl/8.0", False),
        ("x-session-id", "a1c3" * 8, "fixed", False),
        ("x-session-id", "a1c3" * 8, "b2d4" * 8, True),
        ("user-agent", "codex/1.0 (Linux)", "codex/1.1 (macOS)", True),
        ("authorization", "Bearer one", None, True),
        ("helicone-auth", "Bearer one", "Bearer two", True),
        ("x-stainless-retry-count", "0", "1", True),
        ("x-codex-turn-metadata", "{}", None, True),
        ("traceparent", None, "00-abc-01", True),
    ],
)
def test_headers(name, old, new, same):
    then, now = ([(name.title(), value)] if value else [] for value in (old, new))
    found = answer(player(({}, {}), headers=then), {}, now)
    assert found == {} if same else found.where == f"header {name}"


def test_a_fixed_date_that_was_also_the_day_of_the_recording_is_not_replaced():
    then, now = (
        conversation("chat", "due 2027-01-04", f"Today is {day}.") for day in ("2027-01-04", "2027-03-09")
    )
    playing = player(({"messages": then["messages"][:2]}, {}), (then, "It is due 2027-01-04."))
    assert answer(playing, {"messages": now["messages"][:2]}) == {}
    assert answer(playing, now).reason == "differs"


def test_parallel_results_may_swap_places_but_not_calls():
    def body(*results):
        said = [{"role": "tool", "tool_call_id": call, "content": text} for call, text in results]
        return {"messages": [{"role": "assistant"}, *said]}

    def playing():
        return player(({}, [{"id": "a"}, {"id": "b"}]), (body(("a", "1"), ("b", "2")), {}))

    assert answer(playing(), body(("b", "2"), ("a", "1"))) == {}
    assert answer(playing(), body(("b", "1"), ("a", "2"))).diff == "- 1\n+ 2"


def test_each_recorded_reply_is_given_once_and_in_any_order():
    one, two = {"model": "a", "messages": []}, {"model": "b", "messages": []}
    playing = player((one, 1), (two, 2), (one, 3))
    assert [answer(playing, body) for body in (two, one, one)] == [2, 1, 3]
    assert answer(playing, one).reason == "extra_request"


@pytest.mark.parametrize("field", ["model", "tools", "unheard_of", "metadata", "prompt_cache_key"])
def test_each_field_counts_but_for_the_ids_in_bookkeeping(field):
    found = answer(player(({field: "a"}, {})), {field: "b"})
    assert (found.where, found.diff) == (field, "- a\n+ b")
    assert is_replayed({field: "a1c3" * 8}, {field: "b2d4" * 8}) == (
        field in ("metadata", "prompt_cache_key")
    )


def test_the_order_of_a_schemas_keys_counts_and_that_of_the_requests_fields_does_not():
    assert is_replayed({"metadata": {"a": 1, "b": 2}, "client_metadata": 1}, {"metadata": {"b": 2, "a": 1}})
    assert is_replayed({"model": "m", "n": 1}, {"n": 1, "model": "m"})
    found = answer(player(({"schema": {"why": 1, "what": 1}}, {})), {"schema": {"what": 1, "why": 1}})
    assert found.diff == '- {"why": 1, "what": 1}\n+ {"what": 1, "why": 1}'


def read(dialect, body):
    reader = ReplyReader(DIALECTS[dialect])
    reader.feed(body)
    return [(step.kind, step.content, step.input) for step in reader.finish().steps]


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("dialect", PATHS)
def test_a_reply_gets_this_trials_folder_however_it_was_split(dialect, stream):
    path = PATHS[dialect] if stream else PATHS[dialect].replace("streamG", "g")
    content = json.dumps({"stream": stream, "model": "m", "messages": [], "input": [], "contents": []})
    request = scripted_model.Request("POST", path, {}, content.encode())

    def reply(folder):
        calls = [("read", {"path": f"{folder}/{name}"}) for name in "ab"]
        return b"".join(Say(f"See {folder}.", calls).raw(request).pieces)

    recording = recorded()
    then, update = reply(THEN["workspace"]), Noise(recording, Variation(), NOW, NOW_AT).updated
    assert read(dialect, rewritten(then, update)) == read(dialect, reply(NOW["workspace"]))
    assert rewritten(other := reply("/etc"), update) is other


def stored_size(turns, as_one_text):
    rng, messages, exchanges = random.Random(1), [], []
    for _ in range(turns):
        messages.append({"role": "user", "content": rng.randbytes(500).hex()})
        body = {"prompt": str(messages)} if as_one_text else {"messages": copy.copy(messages)}
        exchanges.append((body, "Go on."))
    db, recording = sqlite3.connect(":memory:"), recorded(*exchanges)
    db.executescript(SCHEMA)
    write_recording(db, 1, recording)
    again = read_recording(db, 1)
    assert [again.request(each).joined() for each in again.exchanges] == [body for body, _ in exchanges]
    return db.execute("SELECT length(packed) FROM recordings").fetchone()[0]


@pytest.mark.parametrize("as_one_text", [False, True])
def test_a_recording_grows_with_the_conversation_and_not_its_square(as_one_text):
    assert stored_size(120, as_one_text) < 4.5 * stored_size(30, as_one_text)
