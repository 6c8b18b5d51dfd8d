"""Replay of an agent whose tools call APIs."""

import json
import random
import time

import pytest
from pydantic_core import to_json
from yarl import URL

from agentgauge.model.redaction import Redactor
from agentgauge.proxy.cookies import CookieNames, without_cookie_values
from agentgauge.proxy.keys import KeyFilter
from agentgauge.proxy.request import read_body, with_exact_numbers, without_keys
from agentgauge.replay.tool_requests import split_tool_request
from tests.proxy.outside import SAYS_DONE, Api, as_json, new_id, python_agent, python_server
from tests.scripted_model import Raw, Say, ScriptedModel

SHOP = """
def look_up(order):
    key = "Bearer " + os.environ["SHOP_KEY"]
    found = json.loads(call("GET", f"{API}/orders/{order}", authorization=key)[1])
    return {**found, "ticket": TICKET, "draft": DRAFT, "at": time.strftime("%Y-%m-%dT%H:%M:%S")}

def refund(charge, ticket):
    assert ticket == TICKET
    note = {"ticket": TICKET, "draft": DRAFT, "charge": charge, "at": time.time()}
    noted = json.loads(call("POST", API + "/notes", note, idempotency_key=str(uuid.uuid4()))[1])
    assert noted["ticket"] == note["ticket"]
    return {**noted, "refund": call("POST", "https://pay.example/v1/refunds", {"charge": charge})}

TICKET, DRAFT = str(uuid.uuid4()), str(uuid.uuid4())
messages = [{"role": "user", "content": "Refund order 7."}]
while calls := (reply := ask(messages)).get("tool_calls"):
    result = globals()[calls[0]["function"]["name"]](**json.loads(calls[0]["function"]["arguments"]))
    messages += [reply, {"role": "tool", "tool_call_id": calls[0]["id"], "content": json.dumps(result)}]
print(reply["content"])
"""
_WEST_SEC = -12 * 3600
REFUNDED = {"type": "tool_called", "value": "http", "input_matches": "pay.example", "succeeded": True}


def shop_api(request):
    own = {"id": new_id("obj"), "charge": new_id("ch"), "load": random.random(), "served": time.time()}
    own |= {"day": time.strftime("%Y-%m-%d", time.gmtime(time.time() + _WEST_SEC))}
    return as_json(own | (request.body if request.method == "POST" else {}))


def shop_model(request):
    if request.turn == 1:
        found = json.loads(request.messages[-1]["content"])
        return Say(calls=[("refund", {"charge": found["charge"], "ticket": found["ticket"]})])
    return "done" if request.turn else Say(calls=[("look_up", {"order": 7})])


def test_an_unchanged_agent_replays_offline_and_changed_ids_do_not(project):
    mock = [{"method": "POST", "url": "https://pay.example/v1/refunds", "json": {"status": "succeeded"}}]
    project.task(checks=[SAYS_DONE, REFUNDED], files={"http.yaml": mock})
    with Api(shop_api, project) as api, ScriptedModel(shop_model) as model:

        def set_agent(code, key="a-key-of-the-shop-1"):
            hosts = {api.host: "record", "pay.example": "mock"}
            python_agent(project, code, hosts, api=api, model=model, env={"SHOP_KEY": key})

        project.env["TZ"] = "Etc/GMT+12"
        set_agent(SHOP)
        assert project.run("--repeat", 2, "--label", "base")["summary"]["passed"] == 2
        assert (len(api.requests), len(model.requests)) == (4, 6)
        assert api.requests[0].headers["authorization"] == "Bearer a-key-of-the-shop-1"

        project.env["TZ"] = "Etc/GMT-14"  # where it is always a later day
        set_agent(SHOP, key="none")  # as in a fork
        summary = project.run("--repeat", 2, "--replay", "base", "--offline")["summary"]
        assert summary["passed"] == 2
        assert summary["replay"] == {
            "replayed_requests": 6,
            "live_requests": 0,
            "replayed_http": 4,
            "diverged": [],
        }

        del project.env["TZ"]
        for right, wrong in (
            ('note = {"ticket": TICKET, "draft": DRAFT', 'note = {"ticket": DRAFT, "draft": TICKET'),
            ('"charge": charge, "at"', '"charge": "ch_" + os.urandom(8).hex(), "at"'),
        ):
            set_agent(SHOP.replace(right, wrong))
            trial = project.trial("--replay", "base", "--offline", code=3)
            found = trial["replay"]["divergence"]
            assert (trial["failure"], found["request"], found["of_tool"]) == ("diverged", 2, True)
            assert found["where"] == f"POST {api.origin}/notes body"
            assert [line[0] for line in found["diff"].splitlines()] == ["-", "+"]
        assert (len(api.requests), len(model.requests)) == (4, 6)


@pytest.fixture
def recorded(project):
    """Records one agent, and gives the trial of another that replays it."""
    project.task(checks=[SAYS_DONE])
    with Api(lambda request: as_json({"id": "cart_81", "n": len(api.requests)})) as api:

        def replay(before, after, *options, code=0, **entry):
            python_agent(project, f"{before}\nprint('done')", {api.host: "record"}, api=api)
            project.run("--label", "base")
            python_agent(project, f"{after}\nprint('done')", {api.host: "record"}, api=api, **entry)
            return project.trial("--replay", "base", *options, code=code)

        replay.api = api
        yield replay


def test_a_read_that_moves_past_a_write_diverges(recorded):
    read, write = "call('GET', API + '/stock')", "call('PUT', API + '/stock', {'n': 1})"
    trial = recorded(f"{read}\n{write}", f"{write}\n{read}", "--offline", code=3)
    assert trial["replay"]["divergence"]["request"] == 1


def test_a_request_that_is_no_longer_sent_diverges(recorded):
    found = recorded("call('GET', API + '/stock')", "")["replay"]["divergence"]
    assert (found["reason"], found["diff"]) == ("fewer_requests", f"- GET {recorded.api.origin}/stock")


def test_a_changed_request_goes_live(recorded):
    trial = recorded("call('GET', API + '/a?city=Oslo')", "call('GET', API + '/a?city=Bern')")
    assert trial["replay"]["divergence"]["diff"] == '- {"city": "Oslo"}\n+ {"city": "Bern"}'
    assert (trial["replay"]["live_http"], recorded.api.requests[-1].path) == (1, "/a?city=Bern")


def test_a_live_request_never_uses_what_the_baseline_made(recorded):
    code = (
        "cart = json.loads(call('POST', API + '/carts')[1])['id']\ncall('PUT', f'{API}/carts/{cart}', [%d])"
    )
    trial = recorded(code % 1, code % 2)
    assert (trial["verdict"], trial["attempt"]) == ("pass", 2)
    assert [request.method for request in recorded.api.requests] == ["POST", "PUT", "POST", "PUT"]


def test_a_live_request_never_carries_a_replayed_token(recorded):
    recorded.api.script = lambda _: as_json({"access_token": "tok-9f8e7d6c5b4a3"})
    code = "call('GET', API + '/%d', authorization=json.loads(call('GET', API)[1])['access_token'])"
    assert recorded(code % 1, code % 2)["attempt"] == 2
    assert {each.headers.get("authorization") for each in recorded.api.requests} == {
        None,
        "tok-9f8e7d6c5b4a3",
    }


def test_requests_that_overtake_each_other_still_replay(recorded):
    code = (
        "import threading\n"
        "later = threading.Timer(0.3, call, ('POST', API + '/%s')); later.start()\n"
        "call('POST', API + '/%s'); later.join()"
    )
    assert recorded(code % ("a", "b"), code % ("b", "a"), "--offline")["replay"]["divergence"] is None


@pytest.mark.parametrize(("amount", "code"), [(5, 0), (6, 3)])
def test_volatile_fields_are_not_compared_and_those_beside_them_are(recorded, amount, code):
    send = (
        "import random; r = random.random\n"
        "call('POST', f'{API}/a?nonce={r()}', {'meta': {'Took_ms': r(), 'amount': %d}}, x_seq=f'a {r()}')"
    )
    trial = recorded(send % 5, send % amount, "--offline", code=code, volatile=["nonce", "took_ms", "x-seq"])
    assert bool(trial["replay"]["divergence"]) == bool(code)


def test_page_tokens_and_long_keys_of_data_are_compared(recorded):
    send = "call('GET', API + '/a?key=PROJECT-1234567%d&page_token=abcdefgh12345678')"
    assert recorded(send % 1, send % 2, "--offline", code=3)["replay"]["divergence"]["where"].endswith(
        "query"
    )


@pytest.mark.parametrize("number", ["9007199254740993%d", "9007199254740993%d.0", "0.1000000000000000000%d"])
def test_digits_beyond_a_floats_are_compared(number):
    def parts(digit):
        body = f'{{"ids": [{number % digit}]}}'.encode()
        return split_tool_request("PUT http://a/", to_json(with_exact_numbers(body, read_body(body, ""))), [])

    assert parts(1) != parts(2)
    assert f"[{number % 1}]" in str(parts(1))


def test_an_idempotency_key_that_became_fixed_diverges_in_the_next_trial(project):
    code = "call('POST', API, idempotency_key=%s)\nprint('done')"
    for name in "ab":
        project.task(name, [SAYS_DONE])
    with Api(lambda _: as_json({})) as api:

        def run(key, *options):
            python_agent(project, code % key, {api.host: "record"}, api=api)
            return project.run(*options)["summary"]

        run("str(uuid.uuid4())", "--label", "base")
        assert run("str(uuid.uuid4())", "--replay", "base")["replay"]["diverged"] == []
        fixed = run("'7c9e6679-7425-40de-944b-e07fc1f90ae7'", "--replay", "base")
    assert (len(fixed["replay"]["diverged"]), len(api.requests)) == (1, 3)
    assert "7c9e6679" in project.cli("show", "results/sh", *fixed["replay"]["diverged"]).stdout


JAR = "urllib.request.install_opener(urllib.request.build_opener(urllib.request.HTTPCookieProcessor()))\n"


def test_a_dropped_cookie_diverges(recorded, project):
    cookie = "sid=9f8e7d6c5b4a; Path=/shop; Expires=Fri, 01-Jan-2100 00:00:00 GMT"
    recorded.api.script = lambda _: as_json({}, **{"set-cookie": cookie, "Set-Cookie": "lang=en; Path=/"})
    calls = "for path in ('/login', '/other', '/shop'): call('GET', API + path)"
    assert recorded(JAR + calls, JAR + calls, "--offline")["verdict"] == "pass"
    assert "9f8e7d6c5b4a" not in project.cli("show", "base", "hello", "--json", "--requests").stdout
    found = recorded(JAR + calls, calls, "--offline", code=3)["replay"]["divergence"]
    assert (found["request"], "lang=" in found["diff"]) == (2, True)


def test_cookies_that_an_earlier_trial_left_are_not_compared():
    cookies, sent = CookieNames(), [("Cookie", "own=1; boot=2; left=3")]
    cookies.note([("Set-Cookie", "boot=2")])
    cookies.end_start_up()
    cookies.note([("Set-Cookie", "left=3; Path=/")])
    assert cookies.compared(sent) == "boot=…; left=…; own=…"
    cookies.begin_trial()
    assert cookies.compared(sent) == "boot=…; own=…"


@pytest.mark.parametrize(("year", "is_kept"), [(1970, True), (2100, False)])
def test_a_replayed_cookie_expires_only_where_it_was_deleted(year, is_kept):
    expires = f"; Expires=Thu, 01-Jan-{year} 00:00:01 GMT"
    ((_, cookie),) = without_cookie_values([("Set-Cookie", f"a=b{expires}; Secure")])
    assert cookie == f"a=[REDACTED]{expires * is_kept}; Secure"


LOG_IN = """
ann, bo = (json.loads(call("GET", f"{API}/login/{user}")[1])["%s"] for user in ("ann", "bo"))
call("PUT", API + "/note?token=" + ann, {"session": ann})
call("PUT", API + "/refund", authorization="Bearer " + ann)
call("PUT", API + "/note?token=" + ann)
ask([{"role": "user", "content": ann}])
print("done")
"""


@pytest.mark.parametrize("name", ["access_token", "token"])
def test_issued_keys_replay_without_being_stored_and_another_users_diverges(project, name):
    def log_in(_):
        issued.append(key := new_id("a/b"))
        return Raw([json.dumps({name: key}).replace("/", "\\/").encode()], "application/json")  # as PHP

    issued, code = [], LOG_IN % name
    project.task(checks=[SAYS_DONE])
    with Api(log_in) as api, ScriptedModel(["ok"]) as model:
        python_agent(project, code, {api.host: "record"}, api=api, model=model)
        project.run("--label", "base")
        stored = project.cli("show", "base", "hello", "--json").stdout
        assert issued[0][-16:] not in stored
        for label, replayed in (("again", "base"), ("third", "again")):
            assert project.trial("--replay", replayed, "--offline", "--label", label)["verdict"] == "pass"
        python_agent(
            project,
            code.replace('" + ann)\ncall', '" + bo)\ncall'),
            {api.host: "record"},
            api=api,
            model=model,
        )
        found = project.trial("--replay", "base", "--offline", code=3)["replay"]["divergence"]
    assert found["where"] == f"PUT {api.origin}/refund headers"


@pytest.mark.parametrize(
    ("path", "key", "is_same"),
    [
        ("a%2fb", "Bearer another-key-0123456", True),
        ("a%2Fb", "Bearer", True),  # a fork's empty variable
        ("a%2Fb", "Bearer None", False),
        ("a%2Fb", "Token the-key-0123456789", False),
        ("a%2Fb", "the-key-0123456789", False),
        ("a/b", "Bearer the-key-0123456789", False),
    ],
)
def test_only_the_value_of_a_key_is_noise(path, key, is_same):
    def parts(path, key):
        keys, url = KeyFilter(Redactor(), (), set(), "", ()), URL(f"https://api.example/{path}", encoded=True)
        request = without_keys("GET", url, [("Authorization", key)], None, keys)
        return split_tool_request(str(request), b"null", request.headers)

    assert (parts(path, key) == parts("a%2Fb", "Bearer the-key-0123456789")) == is_same


def test_large_bodies_pass_whole_and_are_compared_by_digest(recorded):
    recorded.api.script = lambda _: Raw([b"x" * 100_000], "text/plain")
    send = "assert len(call('PUT', API, {'a': 'y' * (1 << 20) + '%d'})[1]) == 100_000"
    assert recorded(send % 1, send % 1, "--offline")["verdict"] == "pass"
    assert "sha256" in recorded(send % 1, send % 2, "--offline", code=3)["replay"]["divergence"]["diff"]


def test_a_reply_that_is_too_large_to_record_is_asked_live(recorded):
    recorded.api.script = lambda _: Raw([b"x" * (9 << 20)], "text/plain")
    send = "assert len(call('GET', API)[1]) == 9 << 20"
    trial = recorded(send, send)
    assert (trial["verdict"], trial["replay"]["divergence"]["reason"]) == ("pass", "no_reply")


def test_a_server_that_keeps_its_token_replays_whichever_trial_comes_first(project):
    code = """
import functools
token = functools.cache(lambda: json.loads(call("GET", API + "/login")[1])["access_token"])

def reply():
    messages = [{"role": "user", "content": "List the orders."}]
    asked = ask(messages)
    orders = call("GET", API + "/orders", authorization="Bearer " + token())[0]
    result = {"role": "tool", "tool_call_id": asked["tool_calls"][0]["id"], "content": str(orders)}
    return ask([*messages, asked, result])["content"]
"""
    for name in "ab":
        project.task(name, [SAYS_DONE], prompt="List the orders.")
    with (
        Api(lambda _: as_json({"access_token": new_id("tok")})) as api,
        ScriptedModel(lambda request: "done" if request.turn else Say(calls=[("orders", {})])) as model,
    ):
        python_server(project, code, {api.host: "record"}, api=api, model=model)
        project.run("--concurrency", 1, "--label", "base")
        for name in "ab":
            assert project.trial("--task", name, "--replay", "base", "--offline")["verdict"] == "pass"
