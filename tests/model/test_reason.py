import os

from agentgauge.model.reason import Reason
from agentgauge.model.score import CheckResult


def test_a_reason_that_quotes_a_name_which_is_not_utf8_can_be_stored():
    detail = "a: " + Reason("{path} does not exist", path=os.fsdecode(b"\xff.txt"))
    result = CheckResult(id="a", type="b", passed=True, credit=1, detail=detail)
    assert CheckResult.model_validate_json(result.model_dump_json()).detail == "a: \ufffd.txt does not exist"
