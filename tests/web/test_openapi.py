"""schemathesis sends requests that fit the API's description, and requests that do not."""

import os
import random

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from agentgauge.config.agents import READY_MADE
from agentgauge.store.liveness import is_live
from tests.served import Served, eventually
from tests.web.archive import fill

EXAMPLES = int(os.environ.get("AGENTGAUGE_FUZZ_EXAMPLES", 8))
CHECKS = [not_a_server_error, status_code_conformance, response_schema_conformance]


def aim(case, ids, chance):
    """Random names find nothing, so most requests are pointed at things that exist."""
    known = {"run_id": list(ids.values()), "task": ["hello", "broken"], "suite": ["tasks"], "agent": ["sh"]}
    known |= {
        "repeat": [1],
        "attempt": [1],
        "run": [[ids["old"], ids["new"]], [ids["empty"], ids["spoiled"]]],
    }
    if chance.random() < 0.7:
        for parameters in (case.path_parameters, case.query):
            parameters.update({name: chance.choice(known[name]) for name in known if name in parameters})
    if case.operation.label == "POST /api/runs" and isinstance(case.body, dict):
        # Nothing random may be started or contacted: no real agent, and no judge that a request just made up.
        if isinstance(agents := case.body.get("agents"), list):
            case.body["agents"] = ["noop" if agent in list(READY_MADE) else agent for agent in agents]
        for name in ("judge", "user_model"):
            if isinstance(case.body.get(name), str):
                case.body[name] = "none"


def test_no_request_gets_a_server_error(project):
    ids, chance = fill(project), random.Random(1)
    with Served(project) as served:
        headers = {"authorization": f"Bearer {served.key}"}
        schema = schemathesis.openapi.from_url(f"{served.address}/openapi.json", headers=headers, timeout=90)
        operations = [found.ok() for found in schema.get_all_operations()]
        for operation in operations:
            for mode in schemathesis.GenerationMode:

                @settings(
                    max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
                )
                @given(operation.as_strategy(generation_mode=mode))
                def check(case):
                    aim(case, ids, chance)
                    case.call_and_validate(headers=headers, checks=CHECKS, timeout=90)

                check()


def test_every_operation_succeeds_as_it_is_described(project):
    ids = fill(project)
    project.shell_agent("sleep 600", "slow")
    with Served(project) as served:
        headers = {"authorization": f"Bearer {served.key}"}
        schema = schemathesis.openapi.from_url(f"{served.address}/openapi.json", headers=headers, timeout=90)
        operations = {found.ok().label: found.ok() for found in schema.get_all_operations()}
        known = {"run_id": ids["new"], "task": "hello", "agent": "sh", "suite": "tasks"}
        known["run"] = [ids["old"], ids["new"]]

        def call(label, body=None, **values):
            operation = operations.pop(label)
            path, query = (
                {each.name: (known | values)[each.name] for each in parameters if each.is_required}
                for parameters in (operation.path_parameters, operation.query)
            )
            sent = {"body": body, "media_type": "application/json"} if body else {}
            case = operation.Case(path_parameters=path, query=query, **sent)
            reply = case.call_and_validate(headers=headers, checks=CHECKS, timeout=90)
            assert reply.status_code < 300, f"{label}: {reply.text}"
            return reply

        (run,) = call("POST /api/runs", {"agents": ["slow"], "tasks": ["hello"]}).json()["runs"]
        call("POST /api/runs/{run_id}/cancel", run_id=run)
        eventually(lambda: not is_live(project.root / f"results/slow/runs/{run}.db"))
        call("POST /api/runs/{run_id}/resume", run_id=run)
        call("PUT /api/judges/{name}", {"base_url": f"{served.address}/unused", "model": "m"}, name="j")
        call("DELETE /api/judges/{name}", name="j")
        call("POST /api/runs/{run_id}/rescore")
        call("DELETE /api/runs/{run_id}/trial/label")
        call("PUT /api/runs/{run_id}/trial/label", {"label": "pass"})
        call("GET /api/runs/{run_id}/trial/requests/{number}", run_id=ids["old"], number=1)
        call("GET /api/task/file", path="prompt.txt")
        del operations["POST /api/runs/{run_id}/trial/find-step"]  # needs a model: see test_step_search.py
        for label in list(operations):
            call(label, path="in/data.txt", name="report.md")
