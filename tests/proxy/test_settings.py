"""The keys of `http`, the entries of http.yaml, and which fields are keys."""

import asyncio
from pathlib import Path

import pytest

from agentgauge.config.schemas import AgentEntry
from agentgauge.model.errors import InvalidFileError
from agentgauge.model.evidence import Evidence
from agentgauge.model.http import HostRules, Mock, plain_host
from agentgauge.model.redaction import Redactor
from agentgauge.model.task import Task
from agentgauge.model.trace import Step
from agentgauge.model.trial import TrialArtifacts
from agentgauge.proxy.exchanges import ExchangeLog
from agentgauge.proxy.keys import KeyFilter
from agentgauge.proxy.upstream import ReplyBuffer
from agentgauge.scoring.checks.calls import CallPattern, ToolCalled
from agentgauge.tasks.mocks import read_mocks

RULES = {
    "*": "record",
    "api.*": "pass",
    "*.pay.example": "mock",
    "Docs.pay.example": "pass",
    "localhost:81": "pass",
}


@pytest.mark.parametrize(
    ("host", "port", "mode"),
    [
        ("weather.example", 443, "record"),
        ("api.weather.example", 443, "pass"),
        ("API.Pay.Example.", 8443, "mock"),
        ("docs.pay.example", 443, "pass"),
        ("::1", 81, "pass"),
        ("127.0.0.1", 8787, None),
        ("127.1", 8787, None),
        ("2130706433", 8787, None),
        ("::ffff:127.0.0.1", 8787, None),
    ],
)
def test_which_key_a_host_falls_under(host, port, mode):
    rule = HostRules(RULES).find(plain_host(host), port)
    assert (rule and rule.mode) == mode


@pytest.mark.parametrize(
    ("http", "cause"),
    [
        ({"https://pay.example": "mock"}, "without https://"),
        ({"pay.example": "mock", "PAY.example.": "pass"}, "the same host"),
        ({"pay.example": "replay"}, "'record', 'mock' or 'pass'"),
    ],
)
def test_a_bad_key_is_refused(http, cause):
    with pytest.raises(ValueError, match=cause):
        AgentEntry(connector="local_process", http=http)


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        ("https://pay.example/v1/refunds?ids[]=a b", True),
        ("HTTPS://Pay.example:443/v1/*", True),
        ("pay.example/v1/refunds?*", True),
        ("https://*.example/*", True),
        ("https://pay.example*", True),
        ("/v1/*", True),
        ("*/refunds*", True),
        ("*refunds*", True),
        ("*", True),
        ("https://pay.example/v1/refunds", False),
        ("http://pay.example/*", False),
        ("https://pay.example", False),
        ("/refunds*", False),
    ],
)
def test_which_urls_match(pattern, matches):
    assert Mock(url=pattern).matches("GET", "https://pay.example/v1/refunds?ids%5B%5D=a+b", None) == matches


def test_each_bad_entry_is_named_with_its_line(tmp_path):
    (path := tmp_path / "http.yaml").write_text(
        "\ufeff- url: /a\r\n  json: {at: 2031-05-06}\r\n- url: /b\r\n  staus: 404\r\n"
        "- {url: /c, json: 1, text: a}\r\n- 7\r\n"
    )
    with pytest.raises(InvalidFileError) as raised:
        read_mocks(path)
    assert [problem.line for problem in raised.value.problems] == [4, 5, 6]
    assert "status" in raised.value.problems[0].cause


def test_data_under_names_like_those_of_keys_is_kept():
    keys = KeyFilter(Redactor(), (), set(), "", ())
    data = {
        "key": "PROJ-1",
        "appid": "730",
        "signature": "Yours, Bo",
        "boarding_pass": "A17",
        "max_tokens": "9",
    }
    assert keys.data(data) == data
    signed = {"signature": "9f8e7d6c5b4a3f2e", "xml": "<Password>hunter2hunter2</Password>"}
    assert keys.data(signed) == {"signature": "[REDACTED]", "xml": "<Password>[REDACTED]</Password>"}


@pytest.mark.parametrize(
    ("result", "passes"),
    [
        ({"content": "Refunded."}, True),
        ({"content": '{"id": 1, "error": null}'}, True),
        ({"content": "Errors found: none"}, True),
        ({"content": "declined", "error": True}, False),
        ({"content": "Error: no route to host"}, False),
        ({"content": "requests.exceptions.ConnectionError: refused"}, False),
        ({"content": '{"error": "timeout"}'}, False),
        ({"content": '{"success": false}'}, False),
        ({"content": '{"data": {"refund": null}, "errors": [{"message": "declined"}]}'}, False),
        ({"content": '{"file": "a.py", "errors": ["unused import"]}'}, True),
        ({"content": '{"ok": false}', "status": 200, "proxy_action": "record"}, False),
        ({"content": '{"ok": true}', "status": 200, "proxy_action": "record"}, True),
        (None, False),
    ],
)
def test_whether_a_call_succeeded(result, passes):
    steps = [Step(kind="TOOL_CALL", tool="refund"), *([Step(kind="TOOL_RESULT", **result)] if result else [])]
    evidence = Evidence(Task("t", Path(), (), ()), steps, TrialArtifacts(has_trace=True), box=None)
    check = ToolCalled(type="tool_called", value="refund", succeeded=True)
    assert asyncio.run(check.verify(evidence)).passed == passes


@pytest.mark.parametrize(
    ("wanted", "sent", "matches"),
    [
        (40, "40", True),
        (40, "40.00", True),
        (True, "True", True),
        ([1, 2], ["1", "2"], True),
        (40, "400", False),
        (1, "true", False),
        ("40", 40, False),
    ],
)
def test_a_checks_numbers_match_the_text_of_a_form(wanted, sent, matches):
    call = Step(kind="TOOL_CALL", tool="http", input={"body": {"n": sent}}, proxy_action="mock")
    assert CallPattern("http", {"body": {"n": wanted}}).matches(call) == matches


@pytest.mark.parametrize(
    ("named", "used"), [("GBK", "gbk"), ("utf-8", "utf-8"), ("zip", "utf-8"), ("x", "utf-8")]
)
def test_a_reply_is_sent_and_shown_in_its_charset(named, used):
    mock = Mock(url="*", text="已退款", headers={"Content-Type": f"text/plain; charset={named}"})
    assert mock.reply[1] == "已退款".encode(used)
    log = ExchangeLog(KeyFilter(Redactor(), (), set(), "", ()))
    log.add_result(Step(kind="TOOL_CALL"), ReplyBuffer(200, list(mock.headers.items()), mock.reply[1]))
    assert log.steps[0].content == "已退款"


def test_a_missing_module_is_not_taken_for_a_missing_host(project):
    project.task("host", prompt="getaddrinfo ENOTFOUND pay.example")
    project.task("module", prompt="ModuleNotFoundError")
    project.shell_agent("cat {prompt_file} >&2", http={"pay.example": "mock"})
    assert [trial["task"] for trial in project.run()["trials"] if trial.get("notes")] == ["host"]
