"""`assert_passed`, and plain functions as checks."""

import functools
import re

import pytest

from agentgauge import InlineTask, UsageError, assert_passed, run


def agent(call):
    if "crash" in call.prompt:
        raise RuntimeError("out of stock")
    return "Order 7 has shipped."


def is_brief(answer):
    assert len(answer) < 10, "too long"


def is_polite(answer):
    assert "!" not in answer


def forgets_to_return(answer):
    if "late" in answer:
        return True
    return None


async def is_about_the_order(prompt, answer):
    return "7" in prompt and "7" in answer


def says(word, answer):
    return word in answer


def test_what_a_function_returns_is_its_result(tmp_path):
    checks = {
        is_polite: 1,
        is_brief: 0,
        forgets_to_return: 0,
        is_about_the_order: 1,
        functools.partial(says, "shipped"): 1,
        functools.partial(says, "lost"): 0,
        lambda text: re.search("shipped", text): 1,
        lambda text: re.search("lost", text): 0,
        lambda text: "lost" in text or None: 0,
        lambda text: pytest.fail("no"): 0,
        lambda ctx: 0.25: 0.25,
        lambda steps: not any(step["tool"] == "refund" for step in steps): 0,  # there is no trace to show it
    }
    result = run(agent, tasks=[InlineTask("Where is order 7?", checks=list(checks))], project=tmp_path)
    with result.open() as stored:
        (trial,) = stored.trials()
    assert [check.credit for check in trial.dimensions.outcome.checks] == list(checks.values())


def test_a_text_is_no_verdict(tmp_path):
    result = run(agent, tasks=[InlineTask("Hi", checks=[lambda answer: "no"])], project=tmp_path)
    assert result.summary.failures == {"task_error": 1}
    with pytest.raises(AssertionError, match="must return a bool"):
        assert_passed(result, 0.01)
    with pytest.raises(UsageError, match="takes one or more of"):
        run(agent, tasks=[InlineTask("Hi", checks=[says])], project=tmp_path)


def test_one_line_names_the_tasks_answers_and_reasons(tmp_path):
    tasks = [
        InlineTask("Where is order 7?", id="good", expected="shipped"),
        InlineTask("Be brief.", id="long", checks=[is_brief], expected="Monday"),
        InlineTask("Now crash.", id="crashes", expected="x"),
    ]
    result = run(agent, tasks=tasks, project=tmp_path)
    assert_passed(result, min_rate=1 / 3)
    with pytest.raises(AssertionError) as failure:
        assert_passed(result)
    message = str(failure.value)
    for part in (
        "1 of 3",
        "long: Be brief.",
        "answer: Order 7 has shipped.",
        "is_brief: too long",
        "Monday",
        "out of stock",
    ):
        assert part in message
    assert "good" not in message.rpartition("Report")[0]


def test_expected_is_graded_like_a_cell_of_a_table(tmp_path):
    said = {
        "It has shipped.": "shipped",
        "It has not shipped.": "shipped",
        "Thirty.": "30",
        "14, not 30.": "30",
    }
    tasks = [InlineTask("Well?", id=f"t{n}", expected=key) for n, key in enumerate(said.values())]
    passed = []
    run(
        lambda call: list(said)[int(call.task_id[1:])],
        tasks=tasks,
        project=tmp_path,
        name="echo",
        on_trial=lambda trial: passed.append(trial.task) if trial.verdict == "pass" else None,
    )
    assert set(passed) == {"t0", "t2"}
    for unclear in ("3/5/2024", ["a", "b"]):
        with pytest.raises(UsageError, match="name a check in `checks`"):
            InlineTask("When?", expected=unclear)
