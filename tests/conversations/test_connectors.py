"""The shop's task through the connectors that need no model. tests/live has the real CLIs and a framework."""

import json

from tests.connectors import test_acp_agent as acp
from tests.connectors import test_generic_http as http
from tests.conversations.shop import CLOSING, NUMBER, POLICY, QUESTION, REFUND, customer, set_user, write_shop
from tests.scripted_model import ScriptedModel
from tests.traces import traces


def test_an_ag_ui_service_is_offered_the_tools(project):
    def service(request):
        said = request.content.decode()
        if NUMBER in said and "REFUND-DONE" not in said:
            return http.run_of(request, *http.call("c1", "refund", **REFUND))
        return http.run_of(request, *http.text(f"m{len(said)}", CLOSING if NUMBER in said else QUESTION))

    write_shop(project)
    with ScriptedModel(service) as agent, ScriptedModel(customer) as user:
        http.attach(project, agent.url)
        assert project.trial(*set_user(project, user), agent="s")["verdict"] == "pass"
    first = agent.requests[0].body
    assert (first["messages"][0]["role"], first["messages"][0]["content"]) == ("system", POLICY)
    assert [tool["name"] for tool in first["tools"]] == ["get_order", "refund"]
    assert [step.task_call for step in traces(project, "s")["refund"] if step.tool] == [1, 1]


def test_an_acp_agent_without_http_gets_a_server_on_standard_input(project):
    request = {"id": 1, "method": "tools/call", "params": {"name": "refund", "arguments": REFUND}}
    lines = f"{json.dumps({'method': 'notifications/initialized'})}\n{json.dumps(request)}\n"
    prompt = f"""import subprocess
(server,) = servers
say(subprocess.check_output([server["command"], *server["args"]], input={lines!r}, text=True))"""
    write_shop(project, prompt=prompt, user=None, system_prompt_file=None)
    acp.attach(project)
    assert project.trial(agent="a")["verdict"] == "pass"
    assert (
        json.loads(traces(project, "a")["refund"][-1].content)["result"]["content"][0]["text"]
        == "REFUND-DONE"
    )
