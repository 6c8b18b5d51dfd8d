"""The keys of `http`, and the entries of http.yaml."""

import pytest

from agentgauge.config.schemas import AgentEntry
from agentgauge.model.errors import InvalidFileError
from agentgauge.model.http import HostRules, Mock, plain_host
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
