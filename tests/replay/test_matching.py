"""Which requests count as the recorded ones, and what a recorded reply becomes in another trial."""

import asyncio
import copy
import json
import random
import sqlite3

import pytest

from agentgauge.llm.dialects import DIALECTS
from agentgauge.llm.reply_reader import ReplyReader
from agentgauge.model.recording import HttpReply, Request
from agentgauge.replay.noise import Noise
from agentgauge.replay.player import Player
from agentgauge.replay.replies import rewritten
from agentgauge.replay.tape import RecordingTape
from agentgauge.store.recordings import read_recording, write_recording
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


def recorded(*exchanges):
    tape = RecordingTape()
    for body, reply in exchanges:
        exchange = asyncio.run(tape.ask("POST /x", json.dumps(body).encode()))
        tape.answered(exchange, HttpReply(200, "application/json", json.dumps(reply).encode()))
    tape.finish(THEN, None)
    tape.recording.days = ["2027-01-04"]
    return tape.recording


def player(*exchanges, prompts=""):
    recording = recorded(*exchanges)
    return Player(recording, Noise(recording, NOW, ["2027-03-09"], prompts), lambda part: part)


def answer(playing, body):
    return playing.answer("agent", "POST /x", Request.split(json.dumps(body).encode()))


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
    return answer(player((then, {}), **more), now).reply is not None


each_dialect = pytest.mark.parametrize("dialect", [*PATHS, "text"])
NOISE = [
    (f"rootdir: {THEN['workspace']}\n", f"rootdir: {NOW['workspace']}\n"),
    ("~/.x/-home-dev-bot-work-a-20270104-1-t-1-workspace/", "~/.x/-ci----work-a-20270309-7-t-1-2-workspace/"),
    ("===== 1 failed, 2 passed in 0.12s ======", "== 1 failed, 2 passed in 75.01s (0:01:15) =="),
    ("3 passed, 1 warning in 0.01s", "3 passed, 1 warning in 0.30s"),
    ("Ran 2 tests in 0.001s\n\nOK", "Ran 2 tests in 0.040s\n\nOK"),
    ("<Cart object at 0x7f3a2b1c9d00>", "<Cart object at 0x7fe000aa1230>"),
    ("-rw-r--r-- 1 ci ci 12 Jan  4 13:03 a.py", "-rw-r--r-- 1 ci ci 12 Mar 19 09:41 a.py"),
]
CHANGES = [
    ("1 failed, 2 passed in 0.12s", "3 passed in 0.12s"),
    ("2 passed in 0.12s", "3 passed in 0.12s"),
    ("delivered in 0.12s", "delivered in 9.99s"),
    ("timeout: 30s", "timeout: 60s"),
    ("due 2027-01-04", "due 2027-03-09"),
    ("Today is 2027-01-04", "Today is 2027-03-09"),
    ("departs 13:03", "departs 09:41"),
    ('{"id": "a1", "chunk_id": "7"}', '{"id": "a1", "chunk_id": "8"}'),
    ("session id: " + "a" * 32, "session id: " + "b" * 32),
    ("pid 1234", "pid 4321"),
    ("-rw-r--r-- 1 ci ci 12 Jan  4 13:03 a.py", "-rw-r--r-- 1 ci ci 13 Jan  4 13:03 a.py"),
    (f"{THEN['workspace']}/a.py", f"{NOW['workspace']}/b.py"),
    (THEN["workspace"], NOW["project_root"]),
    ("ok", "ok\n"),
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
        assert found.reply is None
        assert f"- {fact}\n+ {edited}" in found.explain(1).diff.replace("- result: ", "- ")


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("Today's date is 2027-01-04.", "Today's date is 2027-03-09.", True),
        ("Today's date: Mon Jan 04 2027", "Today's date: Tue Mar 09 2027", True),
        ("Today is Friday, May 1, 2020 (local)", "Today is Sunday, June 21, 2020 (local)", True),
        ("Current time: 2027-01-04T13:03:12.5+00:00", "Current time: 2027-01-04T13:09:01.25+00:00", True),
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


def test_a_date_counts_where_the_task_gives_it_or_the_model_uses_it():
    then, now = (conversation("chat", "", f"Today is {day}.") for day in ("Jan 4, 2027", "Mar 9, 2027"))
    assert not is_replayed(then, now, prompts="Today is Mar 9, 2027.")
    found = answer(player((then, {"content": "Released 2027-01-04"})), now)
    assert found.reply is None
    assert found.explain(1).diff == "- Jan 4, 2027\n+ Mar 9, 2027"


def test_parallel_results_may_swap_places_but_not_calls():
    def body(*results):
        said = [{"role": "tool", "tool_call_id": call, "content": text} for call, text in results]
        return {"messages": [{"role": "assistant"}, *said]}

    def playing():
        return player(({}, [{"id": "a"}, {"id": "b"}]), (body(("a", "1"), ("b", "2")), {}))

    assert answer(playing(), body(("b", "2"), ("a", "1"))).reply
    assert not answer(playing(), body(("b", "1"), ("a", "2"))).reply


def test_each_recorded_reply_is_given_once_and_in_any_order():
    one, two = {"model": "a", "messages": []}, {"model": "b", "messages": []}
    playing = player((one, 1), (two, 2), (one, 3))
    assert [answer(playing, body).reply.body for body in (two, one, one)] == [b"2", b"1", b"3"]
    assert answer(playing, one).explain(4).reason == "extra_request"


@pytest.mark.parametrize(
    ("field", "same"),
    [
        ("model", False),
        ("temperature", False),
        ("tools", False),
        ("unheard_of", False),
        ("metadata", True),
        ("prompt_cache_key", True),
    ],
)
def test_settings(field, same):
    found = answer(player(({field: "a"}, {})), {field: "b"})
    assert (found.reply is not None) == same
    assert same or found.explain(1).model_dump(include={"where", "diff"}) == {
        "where": field,
        "diff": "- a\n+ b",
    }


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
    then, update = reply(THEN["workspace"]), Noise(recording, NOW, []).updated
    assert read(dialect, rewritten(then, update)) == read(dialect, reply(NOW["workspace"]))
    assert rewritten(other := reply("/etc"), update) is other


def stored_size(turns, as_one_text):
    rng, messages, exchanges = random.Random(1), [], []
    for _ in range(turns):
        messages.append({"role": "user", "content": rng.randbytes(500).hex()})
        body = {"prompt": str(messages)} if as_one_text else {"messages": copy.copy(messages)}
        exchanges.append((body, "Go on."))
    db, recording = sqlite3.connect(":memory:"), recorded(*exchanges)
    write_recording(db, 1, recording)
    again = read_recording(db, 1)
    assert [again.request(each).joined() for each in again.exchanges] == [body for body, _ in exchanges]
    return db.execute("SELECT length(packed) FROM recordings").fetchone()[0]


@pytest.mark.parametrize("as_one_text", [False, True])
def test_a_recording_grows_with_the_conversation_and_not_its_square(as_one_text):
    assert stored_size(120, as_one_text) < 4.5 * stored_size(30, as_one_text)
