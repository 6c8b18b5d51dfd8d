import json

import pytest

from agentgauge.llm.faults import classify


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "You have reached your specified API usage limits. You will regain access on 2027-02-01."),
        (400, "You have reached your specified workspace API usage limits."),
        (429, "enforced_spend_limit_reached"),
        (400, "Budget has been exceeded! Current cost: 10.2, Max budget: 10.0"),
        (400, "This organization has been disabled."),
        (400, "User location is not supported for the API use."),
    ],
)
def test_a_fault_of_the_account_stops_the_run_and_is_not_the_agents(status, message):
    fault = classify(status, json.dumps({"error": {"type": "invalid_request_error", "message": message}}))
    assert (fault.failure, fault.stops_run) == ("infra_error", True)


def test_a_bad_request_that_names_a_limit_is_no_such_fault():
    assert not classify(400, "Invalid schema for function 'set_spend_limit'").stops_run
