import json
import re

from agentgauge.scoring.checks import BUILT_IN
from agentgauge.support.plugins import CHECKS
from tests.project import REPOSITORY, WRITES_HELLO

MUTANT = {"path": "calc.py", "old": "1", "new": "2"}
MALFORMED = [
    ("file_exists", {"path": "../a"}, "not a path inside the workspace"),
    ("file_absent", {}, "'path' is missing"),
    ("file_equals", {"path": "a", "vale": "b"}, "nearest valid key is 'value'"),
    ("file_contains", {"path": "a", "value": ""}, "checks nothing"),
    ("file_not_contains", {"path": "a", "value": []}, "at least 1"),
    ("file_matches", {"path": "a", "value": "(?=a)"}, "RE2"),
    ("file_unchanged", {"path": "/etc"}, "not a path inside the workspace"),
    ("json_equals", {"path": "a", "query": "total", "value": 1}, "not a JSONPath"),
    ("json_equals", {"path": "a"}, "'value' is missing"),
    ("json_equals", {"path": "*.json", "value": 1}, "not a glob"),
    ("json_schema", {"path": "a", "value": {"type": "text"}}, "not a JSON Schema"),
    ("json_schema", {"path": "a", "value": {"items": {"$ref": "other.json"}}}, "leads nowhere"),
    ("yaml_equals", {"path": "a", "value": 1, "tolerance": -1}, "tolerance"),
    ("toml_equals", {"path": "a", "value": 1, "query": "$["}, "not a JSONPath"),
    ("csv_equals", {"path": "a", "value": [{"a": 1}, {"b": 1}]}, "same columns"),
    ("sqlite_query", {"path": "a", "query": "selct 1", "value": 1}, "syntax error"),
    ("command", {"run": " "}, "should be a command"),
    ("command", {"run": "true", "hidden": "ground_truth.json"}, "must not see"),
    ("pytest", {"hidden": "nowhere"}, "not in the task's folder"),
    ("pytest", {"hidden": "solution"}, "must not see"),
    ("pytest", {"path": "test_a.py"}, "name it in `hidden`"),
    ("jest", {"path": "a.spec.js"}, "neither in the fixtures"),
    ("mutation", {"mutants": [MUTANT | {"old": "3"}]}, "occurs 0 times"),
    ("mutation", {"mutants": [MUTANT | {"new": "("}]}, "any test would reject it"),
    ("python", {"code": "def check(:"}, "not valid Python"),
    ("python", {"script": "test_a.py"}, "does not define check"),
    ("git_clean", {"path": ".."}, "not a path inside the workspace"),
    ("git_branch", {}, "needs `value`"),
    ("git_log", {"ref": "--output=a", "count": 1}, "ref"),
    ("answer_equals", {"value": "a", "round": 2}, "past the task's last round"),
    ("answer_contains", {"value": {"a": 1}}, "should be text"),
    ("answer_not_contains", {"value": "a", "round": 0}, "round"),
    ("answer_matches", {"value": "("}, "RE2"),
    ("answer_number", {"value": "many"}, "is not a number"),
    ("answer_choice", {"value": "C", "options": ["a", "b"]}, "no option C"),
    ("answer_date", {"value": "3/5/2024"}, "not a clear date"),
    ("answer_formula", {"value": " "}, "value"),
    ("answer_text", {"value": " "}, "value"),
    ("answer_any", {"value": [{"type": "file_exists", "path": "a"}]}, "a check of the answer"),
    ("answer_grounded", {}, "needs a judge"),
    ("context_contains", {"value": ""}, "checks nothing"),
    ("answer_json", {}, "'value' is missing"),
    ("answer_judged", {"value": "polite"}, "needs a judge"),
    ("tool_called", {"value": "a", "min_calls": 0}, "can never fail"),
    ("tool_not_called", {}, "'value' is missing"),
    ("tool_sequence", {}, "'value' is missing"),
    ("state_equals", {"value": 1}, "tools"),
    ("state_unchanged", {}, "tools"),
    ("todo", {}, "still to be written"),
    ("nothing_deleted", {"allow": ["../a"]}, "not a path inside the workspace"),
    ("junit", {}, "is missing"),
]


def test_a_malformed_check_is_reported_before_any_agent_starts(project):
    assert {kind for kind, _, _ in MALFORMED} == BUILT_IN.keys()
    files = {"fixtures/calc.py": "a = 1", "test_a.py": "", "solution/answer.txt": ""}
    for number, (kind, keys, _) in enumerate(MALFORMED):
        project.task(f"t{number}", [WRITES_HELLO, {"type": kind, **keys}], files=files)
    trials = {trial["task"]: trial for trial in project.run(agent="noop", code=3)["trials"]}
    for number, (kind, _, cause) in enumerate(MALFORMED):
        trial = trials[f"t{number}"]
        assert trial["failure"] == "task_error", kind
        assert "ground_truth.json" in trial["detail"]
        assert cause in trial["detail"]


def test_weights_guards_and_ids(project):
    missing, there = ({"type": "file_exists", "path": name} for name in ("b", "a"))
    files = {"solution/files/a": ""}
    project.task(
        "weighted",
        [there | {"weight": 3}, missing | {"description": "needs b"}, there | {"guard": True}],
        files=files,
    )
    project.task("guarded", [there, missing | {"guard": True}], files=files)
    trials = {trial["task"]: trial for trial in project.run(agent="reference")["trials"]}
    assert (trials["weighted"]["score"], trials["guarded"]["score"]) == (0.75, 0)
    checks = trials["weighted"]["dimensions"]["outcome"]["checks"]
    assert [check["id"] for check in checks] == ["file_exists a", "file_exists b", "file_exists a #2"]
    assert checks[1]["detail"] == "needs b: b does not exist"


def test_the_docs_name_every_type_and_key_and_their_samples_are_valid():
    page = (REPOSITORY / "docs" / "checks.md").read_text()
    for name in BUILT_IN:
        assert [word for word in (name, *CHECKS.find(name).model_fields) if f"`{word}`" not in page] == []
    samples = re.findall(r"```json\n(.*?)```", page, re.DOTALL)
    assert samples
    for entry in (entry for sample in samples for entry in json.loads(sample)["checks"]):
        CHECKS.find(entry["type"]).model_validate(entry)
