"""What the gateway learns of an agent that tells nothing itself."""

import pytest

from tests.gateway.lab import KEY, PROVIDER_OF, outline, plain_agent, traces, use
from tests.scripted_model import Say, ScriptedModel, by_turn

# List prices of a million tokens in and out.
PRICES = {"openai": (2.5, 10), "anthropic": (3, 15), "gemini": (0.3, 2.5)}


@pytest.mark.parametrize("mode", ["whole", "stream"])
@pytest.mark.parametrize("dialect", PROVIDER_OF)
def test_each_dialect_gives_steps_tokens_and_cost(project, dialect, mode):
    first, second = {"path": "a.txt", "text": "one"}, {"path": "out.txt", "text": "hello"}
    both = Say(reasoning="Hm.", calls=[("write", first), ("write", second)])
    project.task()
    plain_agent(project, dialect, mode)
    with ScriptedModel(by_turn(both, Say(calls=[("write", first)]), "Done.")) as model:
        use(project, model)
        project.run("--model", "gpt-4o-mini")
    ((trial, steps),) = traces(project)
    assert outline(steps) == [
        *(("REASONING", "Hm."), ("TOOL_CALL", first), ("TOOL_CALL", second)),
        *(("TOOL_RESULT", "wrote one"), ("TOOL_RESULT", "wrote hello")),
        *(("TOOL_CALL", first), ("TOOL_RESULT", "wrote one"), ("OUTPUT", "Done.")),
    ]
    assert [step.call_id for step in steps[2:4]] == [step.call_id for step in steps[4:6]]
    assert (trial.verdict, trial.dimensions.security.score) == ("pass", 1)
    usage, (fresh, output) = trial.usage.agent, PRICES[PROVIDER_OF[dialect]]
    assert (usage.input_tokens, usage.output_tokens) == (300, 30)
    assert usage.cost_usd == pytest.approx((300 * fresh + 30 * output) / 1e6)
    for request in model.requests:
        assert (
            KEY in f"{request.headers} {request.path}" and "agk-" not in f"{request.headers} {request.path}"
        )
