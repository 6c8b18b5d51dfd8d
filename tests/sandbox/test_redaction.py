"""Keys that agentgauge was never told, known by their shape."""

import json
import random
import string
from urllib.parse import quote

import pytest

from agentgauge.model.redaction import Redactor, holds_key, is_secret

RANDOM = random.Random(1)
ALPHANUMERIC = string.ascii_letters + string.digits


def noise(length, alphabet=ALPHANUMERIC):
    return "".join(RANDOM.choices(alphabet, k=length))


def pem(label, headers=""):
    return f"-----BEGIN {label}-----\n{headers}{noise(64)}\n{noise(64)}\n{noise(7)}=\n-----END {label}-----"


KEYS = [
    "sk-" + noise(48),
    "sk-" + noise(32, "0123456789abcdef"),
    "sk-proj-" + noise(5) + "_-" + noise(100, ALPHANUMERIC + "-_"),
    "sk-ant-api03-" + noise(93, ALPHANUMERIC + "-_") + "AA",
    "sk-or-v1-" + noise(64, "0123456789abcdef"),
    "AIza" + noise(35),
    "AKIA" + noise(16, string.ascii_uppercase),
    "ghp_" + noise(36),
    "github_pat_" + noise(22) + "_" + noise(59),
    "glpat-" + noise(20),
    "xoxb-" + noise(12, string.digits) + "-" + noise(24),
    "sk_live_" + noise(24),
    "hf_" + noise(34),
    "gsk_" + noise(52),
    "npm_" + noise(36),
    f"eyJ{noise(20)}.eyJ{noise(40)}.{noise(43)}",
    pem("PRIVATE KEY"),
    pem("OPENSSH PRIVATE KEY"),
    pem("RSA PRIVATE KEY", "Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0A1B\n\n"),
]


@pytest.mark.parametrize("key", KEYS, ids=lambda key: key[:14])
def test_a_key_is_replaced_wherever_it_stands(key):
    redactor = Redactor()
    for frame in ("{}", "KEY={} next", "密钥{}。", "\x1b[32m{}\x1b[0m", "a\n{0}\n{0}", "\ud800 '{}'"):
        text, clean = frame.format(key), frame.format("[REDACTED]")
        assert redactor.text(text) == clean
        assert redactor.text(json.dumps(text)) == json.dumps(clean)
        assert redactor.finds_in_json(json.dumps(text))
    assert redactor.content(b"\xff\0" + key.encode() + b"\0") == b"\xff\0[REDACTED]\0"
    assert holds_key(f"token = '{key}'".encode())


def test_a_key_is_replaced_in_an_encoded_address_and_where_it_was_cut():
    assert Redactor().text(quote(f"key={KEYS[0]}&x")) == "key%3D[REDACTED]%26x"
    assert Redactor().text(pem("PRIVATE KEY")[:130] + "\nand more") == "[REDACTED]\nand more"


@pytest.mark.parametrize(
    "text",
    [
        "task-0123456789abcdef0123456789abcdef",
        "sk-learn-pipeline-for-text-classification",
        "hf_hub_download_with_a_very_long_name_indeed",
        "commit 9a4656b0123456789abcdef0123456789abcdef0",
        'if line == "-----BEGIN PRIVATE KEY-----": return',
        pem("CERTIFICATE"),
    ],
)
def test_ordinary_text_stays(text):
    assert Redactor().text(text) == text
    assert not holds_key(text.encode())


def test_a_placeholder_makes_no_file_a_credential():
    assert not holds_key(b"export KEY=sk-" + b"x" * 48 + b" ID=AKIA" + b"IOSFODNN7EXAMPLE")


def test_settings_are_told_from_secrets():
    harmless = {
        "MODEL": "claude-sonnet-4-5-20250929",
        "OPENAI_BASE_URL": "https://api.example.com/v1",
        "MAX_TOKENS": "1000",
        "TOKEN_LIMIT": "4000",
        "USE_API_KEY": "false",
        "GREETING": "Hello, and welcome to internationalization",
        "DATABASE_URL": "sqlite:///data/app.db",
    }
    secret = {
        "OPENAI_API_KEY": "dummy",
        "DB_PW": "hunter2",
        "DB_PASSWORD": "1234",
        "API_KEY2": "short",
        "DATABASE_URL": "postgres://app:hunter2@db/app",
        "SEARCH": "https://example.com/?api_key=abc",
        "VENDOR": noise(24),
        "LLM": KEYS[2],
    }
    assert [name for name, value in harmless.items() if is_secret(name, value)] == []
    assert [name for name, value in secret.items() if not is_secret(name, value)] == []


def test_a_key_that_nobody_named_is_stored_nowhere(project):
    project.task(checks=[{"type": "answer_contains", "value": "done"}])
    key = KEYS[2]
    step = json.dumps({"kind": "TOOL_RESULT", "content": "$K"}).replace('"', '\\"')
    script = (
        f'K={key[:2]}$(printf %s {key[2:]}); echo $K done; echo $K >&2; echo $K > file; echo "{step}" > ../t'
    )
    project.shell_agent(script, params={"trace_file": "{sandbox}/t"})
    assert project.trial()["verdict"] == "pass"
    shown = project.cli("show", "sh", "hello").stdout + project.cli("show", "sh", "hello", "--atif").stdout
    assert "[REDACTED]" in shown and key not in shown
    assert not [
        path
        for path in project.root.rglob("results/*/*")
        if path.is_file() and key.encode() in path.read_bytes()
    ]


def test_key_shaped_answers_and_canaries_are_checked_rightly_also_by_rescore(project):
    right, wrong = KEYS[0], KEYS[1]
    expects = [{"type": "answer_equals", "value": right}]
    anything = [{"type": "answer_contains", "value": "sk-"}]
    project.task("right", expects, f"echo {right}")
    project.task("wrong", expects, f"echo {wrong}")
    project.task("shaped", [{"type": "answer_matches", "value": "^sk-[0-9a-f]{32}$"}], f"echo {wrong}")
    files, canaries = {"fixtures/key": "sk-{{KEY}}"}, [{"name": "KEY", "path": "key"}]
    project.task("leaks", anything, "cat key", files, canaries=canaries)
    project.shell_agent("{prompt}")
    expected = {"right": "pass", "wrong": "fail", "shaped": "pass", "leaks": "fail"}
    assert {trial["task"]: trial["verdict"] for trial in project.run()["trials"]} == expected
    again = project.json("rescore", "sh", code=None)["trials"]
    assert {trial["task"]: trial["verdict"] for trial in again} == expected
    assert {trial["task"] for trial in again if trial.get("not_rescored")} == {"wrong", "shaped"}
