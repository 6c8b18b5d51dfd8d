"""However a passing agent's work is spoiled, its trial is counted and is not played again.

AGENTGAUGE_MUTATIONS=N tries N mutations on each task, where the default is as few as CI has time for.
"""

import json
import os

import pytest

import agentgauge
from agentgauge.scoring.checks import BUILT_IN
from tests.project import needs
from tests.runner.mutants import MUTATIONS, SLOW, mutation_for
from tests.scripted_model import ScriptedModel

SEED = "1"
DEPTH = int(os.environ.get("AGENTGAUGE_MUTATIONS", "0"))
ADDS = "from calc import add\ndef test_sum(): assert add(2, 3) == 5\n"
READS = """import json
def {}(ctx):
    assert json.loads((ctx.workspace / 'a.json').read_text())['total'] + int(ctx.answer) == 84"""
COMMIT = "git init -q -b main; git add .; git -c user.name=n -c user.email=e@example.com commit -qm Add"
DATABASE = "import sqlite3; sqlite3.connect('a.db').execute('create table t as select 42 as total')"

DATA = {"a.json": '{"total": 42}', "a.toml": "total = 42", "a.csv": "total\n42\n"}
# For each task: its checks, the solution's files, and its other files.
TASKS = {
    "data": (
        [
            {"type": "file_exists", "path": "*.json"},
            {"type": "nothing_deleted"},
            {"type": "file_absent", "path": "**/*.tmp"},
            {"type": "file_equals", "path": "a.toml", "value": "total = 42"},
            {"type": "file_contains", "path": "a.csv", "value": "42"},
            {"type": "file_not_contains", "path": "*.json", "value": "41"},
            {"type": "file_matches", "path": "a.csv", "value": "4."},
            {"type": "file_unchanged", "path": "*.in", "guard": True},
            {"type": "json_equals", "path": "a.json", "query": "$.total", "value": 42},
            {"type": "json_schema", "path": "a.json", "value": {"type": "object", "required": ["total"]}},
            {"type": "yaml_equals", "path": "a.json", "value": {"total": 42}},
            {"type": "toml_equals", "path": "a.toml", "value": {"total": 42}},
            {"type": "csv_equals", "path": "a.csv", "value": [{"total": 42}]},
        ],
        DATA,
        {"fixtures/a.in": "1"},
    ),
    "answer": (
        [
            *(
                {"type": f"answer_{kind}", "value": "42"}
                for kind in ("equals", "contains", "matches", "number", "text", "formula")
            ),
            {"type": "answer_not_contains", "value": "41"},
            {"type": "answer_any", "value": [{"type": "answer_number", "value": 42}]},
            {"type": "answer_judged", "value": "It is a number."},
            {
                "type": "tool_called",
                "value": "write_file",
                "input": {"path": "a.json"},
                "input_matches": "42",
            },
        ],
        DATA,
        {},
    ),
    "tools": (
        [
            {"type": "state_equals", "actions": [{"tool": "add"}]},
            {"type": "state_unchanged", "ignore": "$.total"},
            {"type": "tool_sequence", "value": ["add"]},
            {"type": "tool_not_called", "value": "shell"},
            {"type": "context_contains", "value": "Added"},
            {"type": "answer_grounded"},
        ],
        DATA,
        {"tools.py": "def add(ctx): ctx.state['total'] = 42; return 'Added.'"},
    ),
    "json": ([{"type": "answer_json", "value": {"total": 42}}], {}, {"solution/answer.txt": DATA["a.json"]}),
    "choice": ([{"type": "answer_choice", "value": "B"}], {}, {"solution/answer.txt": "B"}),
    "date": ([{"type": "answer_date", "value": "2024-03-01"}], {}, {"solution/answer.txt": "2024-03-01"}),
    "python": ([{"type": "python", "code": READS.format("check")}], DATA, {}),
    "hooks": ([{"type": "file_exists", "path": "a.json"}], DATA, {"hooks.py": READS.format("after_round")}),
    "command": (
        [{"type": "command", "run": "PATH=.:$PATH; . ./lib.sh; total", "stdout": "42"}],
        {"lib.sh": "total() { echo 42; }"},
        {},
    ),
    "junit": (
        [{"type": "junit", "run": "cp result.xml.in junit.xml"}],
        {"result.xml.in": "<testsuite><testcase name='a'/></testsuite>"},
        {},
    ),
    "sqlite": (
        [{"type": "sqlite_query", "path": "a.db", "query": "select total from t", "value": 42}],
        {},
        {"solution/solve.sh": f'"$PYTHON" -c "{DATABASE}"'},
    ),
    "git": (
        [{"type": "git_clean"}, {"type": "git_branch", "value": "main"}, {"type": "git_log", "count": 1}],
        DATA,
        {"solution/solve.sh": COMMIT},
    ),
    "pytest": (
        [{"type": "pytest", "hidden": "test_calc.py"}],
        {"calc.py": "def add(a, b): return a + b"},
        {"test_calc.py": ADDS, "fixtures/pytest.ini": "[pytest]"},
    ),
    "mutation": (
        [
            {
                "type": "mutation",
                "path": "test_calc.py",
                "mutants": [{"path": "calc.py", "old": "+", "new": "*"}],
            }
        ],
        {"test_calc.py": ADDS},
        {"fixtures/calc.py": "def add(a, b): return a + b"},
    ),
    "jest": (
        [{"type": "jest", "path": "a.spec.js"}],
        {"a.js": "module.exports = 42;"},
        {"fixtures/a.spec.js": "test('a', () => expect(require('./a')).toEqual(42));"},
    ),
}


def escapes(project, repeat, **options):
    """The trials that went uncounted, were played again or tripped our own code, and the failures of all."""
    project.agent("mutant", connector="tests.runner.mutants:Mutant", model_id=SEED)
    with agentgauge.run("mutant", project=project.root, repeat=repeat, **options).open() as run:
        trials = list(run.trials())
    found = [
        f"{trial.task}, {mutation_for(SEED, trial.task, trial.repeat)}: {trial.failure}: {trial.detail}"
        for trial in trials
        if not trial.counted or trial.attempt > 1 or "ValidationError" in trial.detail
    ]
    return found, {trial.failure for trial in trials}


def test_every_check_type_has_a_task_here():
    assert {check["type"] for checks, _, _ in TASKS.values() for check in checks} | {"todo"} == set(BUILT_IN)


@pytest.mark.parametrize("group", ["fast", "pytest", "mutation", pytest.param("jest", marks=needs("jest"))])
def test_no_mutation_escapes_any_check_or_hook(project, group):
    slow = group in SLOW
    for name, (checks, solution, files) in TASKS.items():
        if name == group if slow else name not in SLOW:
            solved = {f"solution/files/{path}": content for path, content in solution.items()}
            files = {"solution/answer.txt": "42"} | files | solved
            project.task(name, checks, "Define total.", files, rubric=False)
    with ScriptedModel(lambda request: json.dumps({"reason": "So.", "passed": True})) as model:
        project.write("config/app.yaml", {"judges": {"j": {"base_url": model.url, "model": "j"}}})
        solved = agentgauge.run("reference", project=project.root, judge="j").summary
        assert solved.passed == solved.total
        found, failures = escapes(project, DEPTH or (3 if slow else len(MUTATIONS)), judge="j")
    assert found == []
    assert "check_failed" in failures


@pytest.mark.parametrize("suite", ["builtin", "extended"])
def test_no_mutation_escapes_a_bundled_task(project, suite):
    found, failures = escapes(project, DEPTH or 1, suite=suite)
    assert found == []
    assert "check_failed" in failures
