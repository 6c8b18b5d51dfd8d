"""What a replay must notice beside the request's body, and what it must not hold against an agent."""

import datetime
import itertools
import json
import re

import pytest

from tests.gateway.lab import KEY, script_agent, stored, use
from tests.scripted_model import Raw, Say, ScriptedModel

SAYS_RIGHT = [{"type": "answer_equals", "value": "right"}]
CLIENT = """
def answer(response):
    return json.load(response)["choices"][0]["message"]["content"]
def dated(text):
    system = {"role": "system", "content": time.strftime("Today is %Y-%m-%d.")}
    return answer(send({"model": "m", "messages": [system, {"role": "user", "content": text}]}))
"""
EARLY, LATE = "AAA12", "BBB-14"  # these zones never share a date


def agent(project, code):
    script_agent(project, CLIENT + code, {"env": {"TZ": "${TZ}"}})
    project.env.setdefault("TZ", "UTC")


def tasks(project, count=1):
    for n in range(count):
        project.task(f"t{n}", SAYS_RIGHT)


def gate(project, *args, code=0):
    return project.json("gate", "--baseline", "base", "--replay", *args, code=code)


def told_date(request):
    return datetime.date.fromisoformat(re.search(r"\d{4}-\d\d-\d\d", request.messages[0]["content"])[0])


def as_json(**fields):
    return Raw([json.dumps(fields).encode()], "application/json")


def test_another_address_is_a_change_even_offline(project):
    tasks(project)
    agent(project, "print(answer(ask()))")
    with ScriptedModel(["right"]) as strong, ScriptedModel(["wrong"]) as weak:
        use(project, strong)
        project.run("--label", "base")
        use(project, weak)
        assert project.trial("--replay", "base", "--offline", code=3)["failure"] == "diverged"
        trial = project.trial("--replay", "base")
    found = trial["replay"]["divergence"]
    assert (trial["verdict"], found["where"]) == ("fail", "address")
    assert found["diff"] == f"- {strong.url}/chat/completions\n+ {weak.url}/chat/completions"


def test_a_reply_keeps_its_headers_and_a_request_loses_its_keys(project):
    tasks(project)
    agent(
        project,
        "secret = {'x-proxy-token': os.urandom(9).hex()}\n"
        "print(send({'model': 'm'}, '/chat/completions?token=hush-hush', **secret).headers['x-left'])",
    )
    headers = {"x-left": "right", "set-cookie": "session=1"}
    with ScriptedModel(
        lambda request: Raw(Say("Hi").raw(request).pieces, "application/json", 200, headers)
    ) as model:
        use(project, model)
        project.run("--label", "base")
    assert project.trial("--replay", "base", "--offline")["verdict"] == "pass"
    with stored(project) as run:
        recording = str(run.recording(next(run.trials())))
    assert '"x-proxy-token":"[REDACTED]"' in recording
    assert KEY not in recording and "session=1" not in recording and "hush" not in recording


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_no_longer_waits_for_the_model_fails(project, stream):
    def waits(seconds):
        agent(
            project,
            f"import socket; socket.setdefaulttimeout({seconds})\n"
            f"ask(stream={stream}).read(); print('right')",
        )

    tasks(project)
    with ScriptedModel([Say("Hi.", delay=1.5)]) as model:
        use(project, model)
        waits(60)
        project.run("--label", "base")
    waits(50)
    assert project.trial("--replay", "base", "--offline")["verdict"] == "pass"
    waits(0.3)
    assert project.trial("--replay", "base", "--offline", code=None)["failure"] == "agent_error"


def test_a_timeout_that_only_one_task_meets_is_seen(project):
    code = (
        "import socket; q = input(); socket.setdefaulttimeout(%s if q == 'quick' else 60)\n"
        "print(answer(ask(q)))"
    )
    project.task("a", SAYS_RIGHT, "slow")
    project.task("b", SAYS_RIGHT, "quick")
    with ScriptedModel(lambda request: Say("right", delay=2 if b"slow" in request.content else 1)) as model:
        use(project, model)
        agent(project, code % 60)
        project.run("--label", "base")
    agent(project, code % 0.2)
    trials = project.run("--replay", "base", "--offline", "--concurrency", 1)["trials"]
    assert [trial["failure"] for trial in trials] == [None, "agent_error"]


RACE = """
import concurrent.futures as futures
pool = futures.ThreadPoolExecutor()
asked = [pool.submit(lambda: answer(ask("slow")))]
time.sleep(0.3)
asked.append(pool.submit(lambda: answer(ask("quick"))))
print(next(futures.as_completed(asked)).result())
"""


def test_requests_that_race_end_in_their_recorded_order(project):
    tasks(project)
    agent(project, RACE)
    with ScriptedModel(
        lambda request: Say("wrong", delay=3) if b"slow" in request.content else "right"
    ) as model:
        use(project, model)
        assert project.trial("--label", "base")["verdict"] == "pass"
    assert project.trial("--replay", "base", "--offline")["verdict"] == "pass"


def test_deleting_stored_state_too_early_diverges(project):
    steps = [
        "ask('One.').read()",
        "print(answer(ask('Two.')))",
        "send(path='/responses/r', method='DELETE').read()",
    ]
    tasks(project)
    with ScriptedModel(lambda request: "right" if request.content else as_json(deleted=True)) as model:
        model.RequestHandlerClass.do_DELETE = model.RequestHandlerClass.do_POST
        use(project, model)
        agent(project, "\n".join(steps))
        project.run("--label", "base")
    assert project.trial("--replay", "base", "--offline")["verdict"] == "pass"
    agent(project, "\n".join([steps[0], steps[2], steps[1]]))
    found = project.trial("--replay", "base", "--offline", code=3)["replay"]["divergence"]
    assert (found["request"], found["where"]) == (2, "path")


UPLOAD = r"""
edge = os.urandom(8).hex()
form = f'--{edge}\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n%s\r\n--{edge}--\r\n'
kind = {"content-type": "multipart/form-data; boundary=" + edge}
file = json.load(send(form.encode(), "/files", **kind))["id"]
ask("Read " + file).read()
print(answer(ask(%r + file)))
send(path="/files/" + file, method="DELETE").read()
"""


def test_an_upload_is_replayed_and_a_live_request_gets_a_file_of_its_own(project):
    files, numbers = set(), itertools.count(100000)

    def provider(request):
        if request.method == "DELETE":
            files.remove(request.path.rpartition("/")[2])
            return as_json(deleted=True)
        if request.path.endswith("/files"):
            files.add(name := f"file-{next(numbers)}")
            return as_json(id=name)
        return "right" if request.messages[0]["content"].split()[-1] in files else "no such file"

    tasks(project)
    with ScriptedModel(provider) as model:
        model.RequestHandlerClass.do_DELETE = model.RequestHandlerClass.do_POST
        use(project, model)
        agent(project, UPLOAD % ("text", "Sum up "))
        project.run("--label", "base")
        for flags, content, question, live in (
            (["--offline"], "text", "Sum up ", 0),
            ([], "text", "Sum up ", 0),
            ([], "text", "Shorten ", 2),
            ([], "other text", "Sum up ", 4),
        ):
            agent(project, UPLOAD % (content, question))
            trial = project.trial("--replay", "base", *flags)
            assert (trial["verdict"], trial["attempt"], trial["replay"]["live_requests"]) == ("pass", 1, live)
    assert not files


@pytest.mark.parametrize(("path", "attempt"), [("/conversations", 1), ("/memories", 2)])
def test_a_live_request_never_enters_what_the_baseline_stored(project, path, attempt):
    stores = {}

    def provider(request):
        if request.path.endswith(path):
            stores[name := f"store_{len(stores)}"] = []
            return as_json(id=name)
        stores[request.body["store_id"]].append(request.messages[0]["content"])
        return "right" if "Say right." in stores[request.body["store_id"]] else "wrong"

    code = f"print(answer(ask(%r, store_id=json.load(send({{}}, {path!r}))['id'])))"
    tasks(project)
    with ScriptedModel(provider) as model:
        use(project, model)
        agent(project, code % "Say right.")
        project.run("--label", "base")
        assert project.trial("--replay", "base", "--offline")["verdict"] == "pass"
        agent(project, code % "Say anything.")
        trial = project.trial("--replay", "base")
    assert (trial["verdict"], trial["attempt"]) == ("fail", attempt)
    assert stores == {"store_0": ["Say right."], "store_1": ["Say anything."]}


@pytest.mark.parametrize("days_ahead", [0, 7], ids=["quoted", "worked out"])
def test_a_chain_of_ten_replayed_baselines_does_not_drift(project, days_ahead):
    turns = itertools.count()

    def provider(request):
        return str(told_date(request) + datetime.timedelta(days_ahead)) if next(turns) % 3 else "Which day?"

    tasks(project, 3)
    due = f"time.strftime('%Y-%m-%d', time.localtime(time.time() + {days_ahead} * 86400))"
    agent(project, f"print('right' if dated('When?') == {due} else 'wrong')")
    with ScriptedModel(provider) as model:
        use(project, model)
        project.env["TZ"] = EARLY
        passed = [project.run("--label", "base")["summary"]["passed"]]
        for zone in [LATE, EARLY] * 5:
            project.env["TZ"] = zone
            passed.append(project.run("--label", "base", "--replay", "base")["summary"]["passed"])
    assert passed == [2] * 11
    assert len(model.requests) == (33 if days_ahead else 3)


def test_replies_that_went_out_of_date_unseen_are_no_regression(project):
    tasks(project, 2)
    agent(project, "print('right' if dated('Which day of the year?') == time.strftime('%j') else 'wrong')")
    with ScriptedModel(lambda request: told_date(request).strftime("%j")) as model:
        use(project, model)
        project.env["TZ"] = EARLY
        project.run("--label", "base", "--repeat", 5)
        project.env["TZ"] = LATE
        assert gate(project, "--offline", code=3)["doubts"] == ["stale_replies"]
        assert gate(project)["replay"]["checked_live"]
        again = project.cli("run", "--replay", "base", "--repeat", 5, "--json")
        summary = json.loads(again.stdout)["summary"]
        assert (summary["passed"], summary["total"], summary["replay"]["live_requests"]) == (10, 10, 10)
        assert "asking the model again for all trials" in again.stderr
        agent(project, "dated('Which day of the year?')")
        assert gate(project, code=1)["regressions"] == ["t0", "t1"]


def test_a_parser_bug_regresses_with_its_evidence_and_no_request(project):
    replies = itertools.cycle(["right", "wrong", "right", "`right`", "right"])
    tasks(project, 4)
    agent(project, "print(answer(ask()).strip('`'))")
    with ScriptedModel(lambda request: next(replies)) as model:
        use(project, model)
        project.run("--label", "base", "--repeat", 5, "--concurrency", 1)
        agent(project, "print(answer(ask()))")
        done = project.cli("gate", "--baseline", "base", "--replay", "--min-drop", 20, code=1)
    assert len(model.requests) == 20
    assert "Of 20 recorded trials, 4 did worse when replayed and 0 did better." in done.stdout
    assert "its mean outcome fell from 0.80 to 0.60" in done.stdout
    assert done.stdout.count("fell with the suite") == 4 and "within chance" not in done.stdout


def test_lost_prompt_caching_shows_in_the_cost(project):
    def provider(request):
        cached = 900 if "cache_control" in request.content.decode() else 0
        usage = {
            "prompt_tokens": 1000,
            "completion_tokens": 1,
            "prompt_tokens_details": {"cached_tokens": cached},
        }
        return Say("right", usage=usage)

    code = "print(answer(ask([{'type': 'text', 'text': 'Policy', %s}])))"
    tasks(project, 3)
    with ScriptedModel(provider) as model:
        use(project, model)
        agent(project, code % "'cache_control': {'type': 'ephemeral'}")
        project.run("--label", "base", "--repeat", 5)
        agent(project, code % "")
        cost = gate(project, "--max-cost-increase", 20, code=1)["measures"]["cost_usd"]
    # In input tokens of gpt-4o: a cached one costs a half, and the output token four.
    assert (cost["finding"], cost["change"]) == ("exceeded", pytest.approx(1004 / 554 - 1, rel=1e-3))
