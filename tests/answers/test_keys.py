"""Rows of a table, each with an answer: from the key's cell to right, wrong or unclear."""

import asyncio
import json

import pytest

from agentgauge.answers import formula_worker
from agentgauge.model.errors import UsageError
from agentgauge.model.evidence import Evidence
from agentgauge.model.trial import TrialArtifacts
from agentgauge.scoring.outcome import Outcome
from agentgauge.tasks.suite import load_suite

REFUND = "Within how many days can I ask for a refund?"
needs_math = pytest.mark.skipif(not formula_worker.is_installed(), reason="needs agentgauge[math]")


def assert_graded(project, *rows, question="Work it out.", **cells):
    """Each row is a key, an answer, and right, wrong, unclear or wording."""
    lines = (json.dumps({**cells, "question": question, "answer": key}) for key, _, _ in rows)
    project.write("q.jsonl", "\n".join(lines))

    async def result(task, answer):
        outcome = await Outcome().evaluate(Evidence(task, [], TrialArtifacts(answers=[answer]), None))
        return "right" if outcome.score == 1 else outcome.doubt or "wrong"

    pairs = zip(load_suite("q.jsonl", project.root).tasks, rows, strict=True)
    assert [(key, answer, asyncio.run(result(task, answer))) for task, (key, answer, _) in pairs] == list(
        rows
    )


def test_citations_and_list_markers_are_no_candidates(project):
    assert_graded(
        project,
        (30, "You can ask for a refund within 30 days [1].", "right"),
        (30, "Within 30 days [doc-07][2, 3].", "right"),
        (30, "Within 30 days【4:0†policy】 (see page 12).\n\nSources: policy-2024.pdf, 7", "right"),
        (30, "1. Open your order.\n2. Ask within 30 days.", "right"),
        (1, "Within 14 days [1].", "wrong"),
        (2, "1. Open your order.\n2. Ask within 14 days.", "wrong"),
        question=REFUND,
    )


def test_a_number_among_others_is_unclear_unless_declared(project):
    assert_graded(
        project,
        (30, "You have 14 days. Exchanges are allowed for 30 days.", "unclear"),
        (30, "Exchanges are allowed for 30 days. You have 14 days.", "unclear"),
        (30, "You have 2 weeks. Exchanges are allowed for 30 days.", "unclear"),
        (30, "It is 14-21 days. Exchanges are allowed for 30 days.", "unclear"),
        (30, "Exchanges take 14 days.\nAnswer: 30", "right"),
        (30, "Exchanges take 30 days.\nAnswer: 14", "wrong"),
        (30, "The answer is 30. Or maybe 14.", "unclear"),
        (30, "The answer is 30. Wait, it is 14.", "unclear"),
        (30, "You do not have 30 days.", "unclear"),
        (30, "It is not 30.", "wrong"),
        (30, "Within 30 minutes.", "unclear"),
        (14, "Within two weeks.", "unclear"),
        (30, "You have 14 days, and 60 for exchanges.", "wrong"),
        (30, "I cannot help with that.", "wrong"),
        (38, "The record is 38 days in a row, from 1971-1973.", "unclear"),
        question=REFUND,
    )


def test_the_questions_own_numbers_are_no_candidates_unless_the_key_is_one(project):
    walls = [(3, "He paints 3 walls in 4 hours.", "right"), (3, "He paints for 4 hours.", "wrong")]
    assert_graded(project, *walls, question="How many walls in 4 hours?")
    assert_graded(
        project,
        (30, "For order 5512 you have 30 days.", "right"),
        (30, "You have 14 days, and 30 for an exchange.", "unclear"),
        question="Refunds: 30 days. Exchanges: 14 days.\nHow long can I return order 5512?",
    )


def test_a_key_may_have_a_unit_or_be_in_the_one_asked_for(project):
    assert_graded(
        project,
        (2340, "Capital spending was $2,340 million.", "right"),
        (2340, "It was $2.34 billion in 2021.", "right"),
        (2340, "Capital spending was $2,340 billion.", "wrong"),
        question="What was Acme's capital spending in 2021, in USD millions?",
    )
    assert_graded(
        project,
        ("6 (pears)", "She has 6 pears.", "right"),
        ("6 (pears)", "She has 6 plums.", "unclear"),
        (r"48\text{ square units}", r"\boxed{48}", "right"),
        ("5 kg", "Five kilograms.", "right"),
        ("5 kg", "5 g", "unclear"),
        ("5 kg", "6 kg", "wrong"),
        ("7 Eleven", "7", "wording"),
    )


def test_a_key_in_a_form_that_is_not_read_is_unclear(project):
    assert_graded(
        project,
        (41.5, "Es sind 41,5.", "unclear"),
        (1024, r"\boxed{2^{10}}", "unclear"),
        (12, "A dozen.", "unclear"),
        (3.33, "10/3", "unclear"),
        (2, r"\boxed{2\sqrt{3}}", "unclear"),
        ("2024-03-05", "On 3/5/2024.", "unclear"),
        ("2024-03-05", "5 March 2024 or 6 March 2024", "unclear"),
        ("2024-03-05", "On 6 March 2024.", "wrong"),
        ("yes", "We deliver to Japan.", "unclear"),
        ("yes", "No, we do not.", "wrong"),
        ("yes", "I don't know.", "wrong"),
        ('{"a": 1}', '{"a": 1} or {"a": 2}', "unclear"),
        ('{"a": 1}', '{"a": 3} or {"a": 2}', "wrong"),
    )


def test_among_numbers_a_padded_key_is_a_number(project):
    assert_graded(
        project,
        ("204", r"\boxed{204}", "right"),
        ("025", r"So it is $\boxed{25}$.", "right"),
        ("073", r"A first try gave 073, which is wrong. So it is $\boxed{74}$.", "wrong"),
    )


def test_the_question_shows_what_a_key_of_digits_is(project):
    assert_graded(project, (45366, "45,366", "right"), question="How many users came on that day?")
    versions = [("3.10", "Python 3.10.", "right"), ("3.10", "Python 3.1.", "wording")]
    assert_graded(project, *versions, question="Which Python version is needed?")


def test_a_choice_is_declared_in_any_language(project):
    assert_graded(
        project,
        ("C", "Option A is wrong.\n\nAnswer: C", "right"),
        ("C", "Die Option A passt nicht.\n\nAntwort: C", "right"),
        ("C", "La opción A es incorrecta. La opción B tampoco vale.\n\nRespuesta: C", "right"),
        ("C", "L'option A est fausse.\n\nRéponse : C", "right"),
        ("C", "Aは誤りです。\n\n答え: C", "right"),
        ("C", "A는 틀렸습니다.\n\n정답: C", "right"),
        ("A", "Die Option A passt nicht.\n\nAntwort: C", "wrong"),
        ("C", "C. red", "unclear"),
        ("C", "Water boils at 100 C, and " + "this goes on, " * 20, "unclear"),
        ("A", "(a) First, " + "this goes on, " * 20, "wrong"),
        options=["red", "green", "blue", "grey"],
    )
    assert_graded(project, ("C", "Vitamin C", "wrong"), options=["Vitamin K", "Vitamin E", "Vitamin D"])


def test_text_passes_where_it_is_given_and_not_merely_mentioned(project):
    assert_graded(
        project,
        ("Lisbon", "The capital is **lisbon**.", "right"),
        ("the São Paulo", "It is Sao Paulo.", "right"),
        ("Lisbon", "I compared Lisbon and Porto.\nFINAL ANSWER: Porto", "wording"),
        ("Lisbon", "It is not Lisbon.", "wrong"),
        ("Lisbon", "Lisbon is not the capital.", "unclear"),
        ("Lisbon", "I don't think it is Lisbon.", "unclear"),
        ("Lisbon", "Porto or Lisbon.", "unclear"),
        ("Lisbon", "Lisbon, Porto or Faro.", "unclear"),
        ("Lisbon", "Lisboa", "wording"),
        ("10x", "10x + 1", "unclear"),
        ("1" * 60 + ":a", "1" * 60 + ":a", "right"),
        (r"C:\temp\text.txt", r"In C:\temp\text.txt", "right"),
        ("Lisbon", "I do not know.", "wrong"),
        ("支持", "我们不支持退款", "wrong"),
        ("ash, elm", "FINAL ANSWER: ash, elm, oak", "wording"),
        ("ash, elm", "ash, elm, oak", "unclear"),
        ("ash, elm, oak", "FINAL ANSWER: ash,elm,oak", "right"),
        ("ash, elm, oak", "They are ash, elm and oak.", "right"),
        ("132,133,134", "FINAL ANSWER: 132, 133, 134", "right"),
    )
    echoes = [("Porto", "Lisbon is older than Porto.", "unclear"), ("Porto", "Porto.", "right")]
    assert_graded(project, *echoes, question="Which is older, Lisbon or Porto?")


def test_a_named_match_keeps_its_literal_meaning(project):
    rows = [
        ("Lisbon", "It is not Lisbon.", "right"),
        ("Lisbon", "Lisboa", "wrong"),
        (30, "14 or 30", "right"),
    ]
    assert_graded(project, *rows, match="contains")


def test_a_key_is_taken_out_of_its_wrapping_and_may_list_accepted_answers(project):
    assert_graded(
        project,
        ('"Lisbon"', "Lisbon is the capital.", "right"),
        ({"role": "assistant", "content": "Lisbon"}, "Lisbon is the capital.", "right"),
        ({"text": ["Lisbon"], "answer_start": [0]}, "Lisbon is the capital.", "right"),
        (["Lisbon", "Lisboa"], "Lisboa", "right"),
        (["Lisbon", "Lisboa"], "Porto", "wording"),
        (["30", "a month"], "Thirty days.", "right"),
        (["30", "a month"], "14 or 30", "unclear"),
    )


def test_the_facts_in_a_body_column_reach_the_agent(project):
    project.write("q.jsonl", json.dumps({"Body": "Ann has 3 pears.", "Question": "How many?", "Answer": 3.0}))
    assert load_suite("q.jsonl", project.root).tasks[0].prompts[0].text == "Ann has 3 pears.\n\nHow many?"


@needs_math
def test_formulas_are_compared_by_meaning(project):
    assert_graded(
        project,
        ("$7-2 k$", r"\boxed{-2k+7}", "right"),
        ("(3, -1)", r"\boxed{(3,-1)}", "right"),
        ("(3, -1)", r"\boxed{(-1,3)}", "wrong"),
        (r"\frac{\sqrt{3}}{2}", r"\boxed{\dfrac{\sqrt{3}}{2}}", "right"),
        (r"2\sqrt{3}", "It is 2*sqrt(3).", "right"),
        (r"\sqrt{2}", r"\boxed{3\sqrt{2}}", "wrong"),
        (r"\sqrt{2}", r"\boxed{\frac{\sqrt{2}}{2}}", "wrong"),
        (r"\frac{\pi}{2}", r"\boxed{-\frac{\pi}{2}}", "wrong"),
        ("x+1", r"\boxed{x^2+x+1}", "wrong"),
        (r"2\sqrt{3}", r"The side is 2\sqrt{3}, so the area is \boxed{3\sqrt{3}}", "wrong"),
        (r"2\sqrt{3}", r"The side is $2\sqrt{3}$. The area is $3\sqrt{3}$.", "unclear"),
    )
    expanded = [("3x+6", "3(x + 2) = 6 + 3x", "right"), ("3x+6", "It is 3(x + 2).", "wrong")]
    assert_graded(project, *expanded, question="Expand 3(x + 2).")


def test_a_formula_is_refused_without_the_library(project, monkeypatch):
    monkeypatch.setattr(formula_worker, "is_installed", lambda: False)
    with pytest.raises(UsageError, match=r"q\.jsonl:1: .*agentgauge\[math\]"):
        assert_graded(project, (r"\sqrt{2}", "", "wrong"))
