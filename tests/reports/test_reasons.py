"""agentgauge's own sentences are stored as codes with values, and translated on display."""

import pickle

from hypothesis import given
from hypothesis import strategies as st

from agentgauge.model.reason import Reason, joined
from agentgauge.model.redaction import Redactor
from agentgauge.model.score import CheckResult
from agentgauge.reports.words import Words
from tests.scripted_model import Fault, ScriptedModel

CHINESE = Words("zh").reason


def stored(detail):
    result = CheckResult(id="c", type="t", passed=False, credit=0, detail=detail)
    return pickle.loads(pickle.dumps(CheckResult.model_validate_json(result.model_dump_json()))).detail


@given(st.text(), st.text())
def test_a_reason_comes_back_as_it_was_stored_whatever_it_quotes(name, path):
    detail = stored(joined([name, Reason("{path} does not exist", path=path)]))
    assert detail == f"{name}{': ' * bool(name)}{path} does not exist"
    assert CHINESE(detail) == f"{name}{': ' * bool(name)}{path} 不存在"


def test_what_an_agent_or_an_author_wrote_is_never_taken_for_ours():
    assert CHINESE(stored("out.txt does not exist")) == "out.txt does not exist"
    assert (
        CHINESE(stored(Reason("{path} is empty", path="there is no answer"))) == "there is no answer 是空的"
    )


def test_a_code_that_does_not_give_the_stored_english_is_ignored():
    fields = {"id": "c", "type": "t", "passed": False, "credit": 0, "detail": "as stored"}
    for reasons in ({"detail": {"code": "there is no answer", "values": {}}}, {"detail": {"code": 1}}, 7):
        assert CHINESE(CheckResult.model_validate(fields | {"reasons": reasons}).detail) == "as stored"


def test_a_key_is_in_no_stored_value_even_where_it_spans_two():
    redactor = Redactor(["secret-secret: key"])
    for parts in (["secret-secret: key"], ["secret-secret", "key"]):
        detail = redactor.text(joined([*parts, Reason("there is no answer")]))
        result = CheckResult(id="c", type="t", passed=False, credit=0, detail=detail)
        assert "secret" not in result.model_dump_json()


def test_a_refused_key_is_explained_in_chinese_with_its_variable_and_the_next_step(project):
    project.task()
    project.env["SHOP_KEY"] = "dummy-key-0123456789"
    with ScriptedModel([Fault(401, "bad key dummy-key-0123456789")]) as model:
        params = {"base_url": model.url, "api_key_env": "SHOP_KEY"}
        project.agent("bot", connector="openai_compatible", model_id="m", params=params)
        report = project.run("--lang", "zh", agent="bot", code=3)
    assert "the key was refused" in report["trials"][0]["detail"]
    assert '"the key was refused ({said})"' in (project.root / "results/bot/report.json").read_text()
    for name in ("report.md", "report.html"):
        text = (project.root / "results/bot" / name).read_text().replace("\\", "")
        assert "请检查 SHOP_KEY" in text
        assert "agentgauge run --resume" in text
        assert "refused" not in text
    assert b"0123456789" not in next(project.root.glob("results/bot/runs/*.db")).read_bytes()
