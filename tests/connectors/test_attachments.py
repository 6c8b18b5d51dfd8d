"""A row's files reach the agent, or the run is refused."""

import base64

import pytest

from agentgauge.model.errors import InvalidFileError
from agentgauge.tasks.native import NativeFormat
from tests.scripted_model import Fault, ScriptedModel

PNG = b"\x89PNG\r\n\x1a\n pixels"
DATA = base64.b64encode(PNG).decode()
URL = f"data:image/png;base64,{DATA}"
PROMPT = "What colour is it?\n\nAttached: p.png, notes.txt"
CONTENT = {
    "chat": [{"type": "image_url", "image_url": {"url": URL}}, {"type": "text", "text": PROMPT}],
    "responses": [
        {"type": "input_image", "image_url": URL, "detail": "auto"},
        {"type": "input_text", "text": PROMPT},
    ],
    "anthropic": [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": DATA}},
        {"type": "text", "text": PROMPT, "cache_control": {"type": "ephemeral"}},
    ],
}


def set_up(project, url, files="p.png;notes.txt", connector="openai_compatible", **params):
    project.write("q.csv", f"question,expected,files\nWhat colour is it?,red,{files}\n")
    for name, content in {"p.png": PNG, "p.bmp": b"BM", "notes.txt": b"none"}.items():
        (project.root / name).write_bytes(content)
    entry = {"connector": connector, "model_id": "m", "params": {"base_url": url, **params}}
    project.write("config/agent.yaml", {"agents": {"bot": entry}})


@pytest.mark.parametrize("dialect", CONTENT)
def test_a_model_is_sent_the_images_of_its_row(project, dialect):
    with ScriptedModel(lambda request: "red") as model:
        set_up(project, model.url, dialect=dialect)
        assert project.run("--suite", "q.csv", agent="bot")["summary"]["passed"] == 1
    assert model.requests[0].messages[-1]["content"] == CONTENT[dialect]


def test_images_keep_their_order_in_place_and_after_an_import(project):
    with ScriptedModel(lambda request: "red") as model:
        set_up(project, model.url, "z.png;p.png")
        (project.root / "z.png").write_bytes(PNG + b"z")
        project.cli("import", "csv", "q.csv", "--out", "tasks")
        project.run("--suite", "q.csv", agent="bot")
        project.run(agent="bot")
    sent = [
        [part["image_url"]["url"] for part in each.messages[-1]["content"][:-1]] for each in model.requests
    ]
    assert sent == [["data:image/png;base64," + base64.b64encode(PNG + b"z").decode(), URL]] * 2


def test_an_attachment_must_be_among_the_fixtures(tmp_path):
    (tmp_path / "fixtures").mkdir()
    (tmp_path / "fixtures/p.png").symlink_to("../prompt.txt")
    (tmp_path / "prompt.txt").write_text("Look.")
    (tmp_path / "task.yaml").write_text("attachments: [p.png, gone.png]")
    with pytest.raises(InvalidFileError, match=r"(?s)p\.png is no file.*gone\.png is no file"):
        NativeFormat().load(tmp_path)


@pytest.mark.parametrize("fault", [Fault(400, "image_url is not supported"), Fault(413, "too large")])
def test_a_model_that_refuses_the_images_is_not_scored(project, fault):
    with ScriptedModel(lambda request: fault) as model:
        set_up(project, model.url)
        report = project.json("run", "--agent", "bot", "--suite", "q.csv", code=3)
    assert [trial["failure"] for trial in report["trials"]] == ["infra_error"]


@pytest.mark.parametrize(
    ("file", "entry"),
    [
        ("p.bmp", {}),
        ("notes.txt", {"tools": []}),
        ("p.png", {"connector": "generic_http", "request": {"q": "{prompt}"}, "events": {"answer": "$"}}),
    ],
)
def test_a_file_that_the_agent_cannot_see_is_refused(project, file, entry):
    with ScriptedModel(lambda request: "red") as model:
        set_up(project, model.url, file, **entry)
        assert (
            f"would not see '{file}'"
            in project.cli("run", "--agent", "bot", "--suite", "q.csv", code=2).stderr
        )
    assert not model.requests
