"""A server that crashes, does not start, competes with its copies, or remembers."""

import contextlib
import socket
import subprocess
import sys

import pytest

from tests.scripted_model import Fault, ScriptedModel
from tests.servers.lab import (
    PARAMS,
    SOURCE,
    ask,
    copies,
    order_in,
    orders,
    running,
    serve,
    shop_model,
    stored,
)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def test_a_crash_or_a_timeout_fails_that_trial_alone(project, model):
    ask(project, "crash", "hang", *orders(1))
    project.write("tasks/t1/task.yaml", {"timeout_sec": 0.5})
    serve(project, model)
    unused = project.run("--concurrency", 1)["summary"]["gateway_unused"]
    trials = [trial for trial, _, _ in stored(project)]
    assert [(trial.failure, trial.attempt) for trial in trials] == [
        ("agent_error", 1),
        ("timeout", 1),
        (None, 1),
    ]
    assert trials[0].detail == "the server exited with code 9: out of cheese"
    assert unused == 1  # the one that hung
    (report,) = project.root.glob("results/**/report.html")
    assert "out of cheese" in report.read_text() and "[31m" not in report.read_text()
    assert len(set(copies(project))) == 3


@pytest.mark.parametrize(
    ("server", "words"),
    [
        (
            {"args": ["-c", "print('no config'); exit(4)"]},
            ["exited with code 4 before it was ready", "no config"],
        ),
        ({"args": ["bot/server.py"]}, ["write its script as {project_root}/bot/server.py"]),
        ({"ready": "/healthz", "start_timeout_sec": 3}, ["/healthz answered HTTP 503", "listening on port"]),
        ({"env": {"FIXED": str(free_port())}, "start_timeout_sec": 3}, ["it seems to use a fixed port"]),
        ({"env": {"LOCK": "{project_root}/bot/app.db"}}, ["cannot write its database", "{sandbox}/app.db"]),
        ({"command": "no-such-server"}, ["cannot start 'no-such-server'"]),
    ],
    ids=["exits", "script", "ready", "port", "database", "program"],
)
def test_one_that_never_gets_ready_stops_the_run_and_scores_nothing(project, model, server, words):
    ask(project, *orders(6))
    serve(project, model, server=server)
    report = project.run("--concurrency", 2, code=3)
    assert [text for text in words if text not in report["run"]["stop_reason"]] == []
    assert (report["summary"]["score"], report["summary"]["pass_rate"], running(project)) == (None, None, [])


def test_a_providers_refusal_at_start_up_is_not_the_servers_fault(project):
    ask(project, *orders(1))
    with ScriptedModel([Fault(401, "bad key")]) as model:
        serve(project, model, "index", server={"ready": "/health", "start_timeout_sec": 3})
        reason = project.trial(code=3)["detail"]
    assert reason.startswith("as the server started: ") and "bad key" in reason


def test_trials_take_turns_at_a_fixed_port_unless_another_program_has_it(project, model):
    ask(project, *orders(3))
    port = free_port()
    serve(
        project,
        model,
        server={"env": {"FIXED": str(port)}},
        params={"base_url": f"http://localhost:{port}/chat"},
    )
    summary = project.run()["summary"]
    assert (summary["passed"], summary["retried"], summary["server"]["copies"]) == (3, 0, 1)
    with socket.create_server(("127.0.0.1", port)):
        assert f"port {port} is in use" in project.run(code=3)["run"]["stop_reason"]


def test_trials_take_turns_where_a_second_copy_cannot_lock_its_database(project, model):
    ask(project, *orders(4))
    project.write("data/app.db", "")
    serve(
        project,
        model,
        server={"env": {"LOCK": "{project_root}/data/app.db"}},
        confinement={"write": ["data"]},
    )
    output = project.cli("run", "--agent", "sh").stdout
    assert "4/4 passed" in output and "only 1 of the server's copies ran at a time" in output


def test_a_database_that_a_trial_cannot_write_is_not_the_agents_failure(project, model):
    ask(project, f"save {project.root}/bot/app.db")
    serve(project, model)
    assert "cannot write its database" in project.trial(code=3)["detail"]


@pytest.mark.parametrize(
    ("habit", "cause"),
    [("cache", "a repeated prompt with no model request"), ("history", "an earlier trial's conversation")],
)
def test_a_server_that_remembers_gets_new_copies(project, model, habit, cause):
    ask(project, *orders(1))
    serve(project, model, habit)
    output = project.cli("run", "--agent", "sh", "--repeat", 3, "--concurrency", 1).stdout
    assert cause in output and "`fresh: true`" in output
    assert [len(request.messages) for request in model.requests] == [1, 3] * 3
    serve(project, model, habit, server={"fresh": True})
    summary = project.run("--repeat", 2, "--concurrency", 1)["summary"]
    assert (summary["retried"], summary["server"]["copies"], summary.get("notes", [])) == (0, 2, [])


@pytest.mark.parametrize("late", [0, 1], ids=["in the first trial", "once copies are reused"])
def test_a_late_request_is_given_to_no_trial(project, late):
    def slow(request):
        reply = shop_model(request)
        reply.delay = 0.5 * (order_in(request) == str(late + 1))
        return reply

    prompts = orders(3)
    prompts[late] = f"later {prompts[late]}"
    ask(project, *prompts)
    with ScriptedModel(slow) as model:
        serve(project, model)
        summary = project.run("--concurrency", 1)["summary"]
    assert "after its trial had ended" in summary["notes"][0]
    assert [trial.usage.agent.input_tokens for trial, _, _ in stored(project)] == [200, 202, 204]
    assert not any(b"Sum up" in request.content for request in model.requests)


@contextlib.contextmanager
def already_running(project, *habits):
    port = free_port()
    command = [sys.executable, project.write("bot/server.py", SOURCE), *habits]
    with subprocess.Popen(
        command, env={"PORT": str(port), "PYTHONUNBUFFERED": "1"}, stdout=subprocess.PIPE
    ) as server:
        try:
            server.stdout.readline()
            yield PARAMS | {"base_url": f"http://127.0.0.1:{port}/chat"}
        finally:
            server.kill()


def test_a_running_service_must_be_handed_the_gateway_and_use_it(project, model):
    def attach(params):
        project.agent("sh", connector="generic_http", params=params, gateway={"base_url": model.url})

    ask(project, *orders(2))
    handed = {"headers": {"X-Url": "{gateway_url}", "X-Key": "{gateway_key}"}}
    with already_running(project) as params:
        attach(params)
        assert "add `server`" in project.cli("run", "--agent", "sh", code=2).stderr
        attach(params | handed)
        assert project.run()["summary"]["usage"]["agent"]["input_tokens"] == 402
    with already_running(project, "deaf") as params:
        attach(params | handed)
        assert "never used the gateway; add `server`" in project.run(code=3)["run"]["stop_reason"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"server": None}, "needs a `server`"),
        (
            {"params": PARAMS | {"base_url": "http://shop.test:{port}/"}},
            "must start like http://127.0.0.1:{port}",
        ),
        ({"connector": "local_process", "params": {"command": "sh"}}, "`server` is for generic_http"),
        ({"server": {"command": "sh", "args": ["{prompt}"]}}, "{prompt} belongs in `params`"),
    ],
)
def test_an_entry_that_cannot_work_is_refused(project, model, entry, message):
    ask(project, "x")
    serve(project, model)
    project.agent("sh", **project.agents["sh"] | entry)
    assert message in project.cli("run", "--agent", "sh", code=2).stderr


def test_doctor_starts_it_and_tries_a_second_trial(project):
    with ScriptedModel(["ready"]) as model:
        serve(project, model)
        assert "its server started in" in project.cli("doctor", "--agent", "sh").stdout
        assert len(model.requests) == 2
        serve(project, model, "cache")
        assert "`fresh: true`" in project.cli("doctor", "--agent", "sh").stdout
