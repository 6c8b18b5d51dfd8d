"""`openai_compatible` against servers that others wrote."""

import pytest

from tests.live.llama_server import installed, llama_url  # noqa: F401
from tests.scripted_model import ScriptedModel, calls
from tests.traces import failures, traces


@pytest.mark.parametrize("stream", [True, False])
def test_a_tool_call_from_llama_cpp(project, llama_url, stream):  # noqa: F811
    project.task(prompt="Create the file out.txt with the content: hello")
    project.task("overflow", prompt="far too long " * 5000)
    params = {"base_url": llama_url, "stream": stream, "temperature": 0, "max_tokens": 200}
    project.agent("llama", connector="openai_compatible", model_id="smollm2", timeout_sec=600, params=params)
    report = project.run(agent="llama")
    assert failures(report) == {"hello": None, "overflow": "limit"}
    steps = traces(project, "llama")["hello"]
    assert [step.kind for step in steps] == ["PROMPT", "TOOL_CALL", "TOOL_RESULT", "OUTPUT"]
    assert report["summary"]["usage"]["agent"]["output_tokens"] > 20


def test_the_mcp_filesystem_server(project):
    program = installed("mcp-filesystem/bin/mcp-server-filesystem")
    server = {
        "command": str(program),
        "args": ["{workspace}"],
        "env": {"PATH": f"{program.parent}:/usr/bin:/bin"},
    }
    project.task(files={"fixtures/in.txt": "hello"})
    script = [
        calls("read_text_file", path="in.txt"),
        calls("files__write_file", path="out.txt", content="hello"),
        "Done.",
    ]
    with ScriptedModel(script) as model:
        params = {"base_url": model.url, "mcp_servers": {"files": server}}
        project.agent("m", connector="openai_compatible", model_id="m", params=params)
        assert project.trial(agent="m")["verdict"] == "pass"
    assert model.requests[1].messages[-1]["content"] == "hello"
