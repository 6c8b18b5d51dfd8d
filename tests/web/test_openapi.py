"""schemathesis sends requests that fit the API's description, and requests that do not."""

import os
import random

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from agentgauge.config.agents import READY_MADE
from tests.served import Served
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
        if isinstance(case.body.get("judge"), str):
            case.body["judge"] = "none"


def test_no_request_gets_a_server_error(project):
    ids, chance = fill(project), random.Random(1)
    succeeded = set()
    with Served(project) as served:
        headers = {"authorization": f"Bearer {served.key}"}
        schema = schemathesis.openapi.from_url(f"{served.address}/openapi.json", headers=headers)
        operations = [found.ok() for found in schema.get_all_operations()]
        for operation in operations:
            for mode in schemathesis.GenerationMode:

                @settings(
                    max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
                )
                @given(operation.as_strategy(generation_mode=mode))
                def check(case):
                    aim(case, ids, chance)
                    if case.call_and_validate(headers=headers, checks=CHECKS).status_code < 300:
                        succeeded.add(case.operation.label)

                check()
    assert len(succeeded) > len(operations) / 2
