"""What the judge sends to endpoints that do not take all its options."""

import pytest

from tests.scoring.judge.test_judge import STEPS, grades, judged
from tests.scoring.replay import add_task
from tests.scripted_model import Fault, ScriptedModel


@pytest.mark.parametrize(
    ("dialect", "schema_field", "refusal"),
    [
        ("chat", "response_format", "Invalid request."),
        ("responses", "text", "Unsupported parameter: 'temperature'"),
        ("anthropic", "output_config", "temperature: Extra inputs are not permitted"),
    ],
)
def test_a_judge_that_refuses_only_temperature_keeps_its_schema(project, dialect, schema_field, refusal):
    add_task(project, "hello", STEPS)
    with ScriptedModel(
        lambda request: Fault(400, refusal) if "temperature" in request.body else grades()
    ) as model:
        judged(project, model, dialect=dialect)
        assert project.trial()["dimensions"]["process"]["score"] == 0.5
    assert [(request.dialect, schema_field in request.body) for request in model.requests] == [
        (dialect, True)
    ] * 2
