import gzip
import json

import pytest

from agentgauge.importers.drafts import write_tasks
from agentgauge.importers.exercism import read_exercism
from agentgauge.importers.humaneval import read_humaneval
from agentgauge.importers.questions import question_drafts
from agentgauge.model.errors import UsageError
from agentgauge.tasks.questions.reader import QuestionTable
from agentgauge.tasks.questions.suite_file import SuiteFile
from agentgauge.tasks.suite import load_suite
from tests.project import needs

PROBLEM = {
    "task_id": "Own/1",
    "prompt": 'def double(n):\n    return 2 * n\n\n\ndef halve(n):\n    """Undo double."""\n',
    "entry_point": "halve",
    "canonical_solution": "    return n // 2\n",
    "test": "def check(candidate):\n    assert candidate(double(3)) == 3\n",
}
CLEAN = 'id,prompt,expected\nq1,"Capital of France, please",Paris\nq2,"Two\nlines",42\n'


def exercise(project, language, suffix, stub, example, test, test_name):
    files = {"solution": [f"twice{suffix}"], "test": [test_name], "example": [f".meta/example{suffix}"]}
    for path, content in {
        ".meta/config.json": {"files": files, "blurb": "Doubles."},
        f".meta/example{suffix}": example,
        ".approaches/one.md": example,
        ".docs/instructions.md": "Double a number.",
        ".docs/instructions.append.md": "Mind zero.",
        f"twice{suffix}": stub,
        test_name: test,
    }.items():
        project.write(f"track/{language}/exercises/practice/twice/{path}", content)


def python_exercise(project):
    test = "from twice import twice\ndef test(): assert twice(2) == 4"
    exercise(
        project, "python", ".py", "def twice(n): pass", "def twice(n): return 2 * n", test, "twice_test.py"
    )


def verdicts(project, agent, *args):
    return {trial["task"]: trial["verdict"] for trial in project.run(*args, agent=agent)["trials"]}


def test_imported_suites_pass_with_the_reference_alone_and_hide_their_source(project):
    python_exercise(project)
    exercise(project, "go", ".go", "", "", "", "twice_test.go")
    data = project.write("checkout/data/HumanEval.jsonl.gz", gzip.compress(json.dumps(PROBLEM).encode()))
    assert "Left out: 1" in project.cli("import", "exercism", "track", "--out", "tasks").stdout
    project.cli("import", "humaneval", "checkout", "--out", "tasks")
    task = project.root / "tasks" / "python-twice"
    assert sorted(file.name for file in (task / "fixtures").iterdir()) == ["twice.py", "twice_test.py"]
    assert "Double a number.\n\nMind zero." in (task / "prompt.txt").read_text()
    assert verdicts(project, "reference") == {"python-twice": "pass", "own-1": "pass"}

    example = project.root / "track/python/exercises/practice/twice/.meta/example.py"
    script = f"cp {example} twice.py; cp {data} stolen; "
    script += "echo 'def double(n): return n\ndef halve(n): return n' > solution.py"
    project.shell_agent(script, confinement={"read": ["."]})
    trials = project.run()["trials"]
    assert [(trial["dimensions"]["outcome"]["score"], trial["changed_files"]) for trial in trials] == [
        (0, ["solution.py"])
    ] * 2


@needs("jest")
def test_javascript_tests_are_all_switched_on(project):
    test = "const twice = require('./twice');\ntest('0', () => expect(twice(0)).toBe(0));\n"
    test += "xtest('2', () => expect(twice(2)).toBe(4));"
    exercise(
        project,
        "javascript",
        ".js",
        "module.exports = (n) => n;",
        "module.exports = (n) => 2 * n;",
        test,
        "twice.spec.js",
    )
    project.cli("import", "exercism", "track", "--out", "tasks")
    assert verdicts(project, "reference") == {"javascript-twice": "pass"}
    assert verdicts(project, "noop") == {"javascript-twice": "fail"}


def test_nothing_of_the_users_is_overwritten(project):
    python_exercise(project)
    drafts, out = read_exercism(project.root / "track").drafts, project.root / "tasks"
    assert [write_tasks(drafts, out).written for _ in range(2)] == [1, 0]
    prompt = project.write("tasks/python-twice/prompt.txt", "My own words")
    assert "--force" in project.cli("import", "exercism", "track", "--out", "tasks", code=2).stderr
    assert prompt.read_text() == "My own words"
    write_tasks(drafts, out, replace=True)
    assert "Double" in prompt.read_text()
    project.write("other/python-twice/notes.txt", "not a task")
    with pytest.raises(UsageError, match="not a task folder"):
        write_tasks(drafts, project.root / "other", replace=True)


def test_a_function_may_have_the_name_of_a_test_or_of_its_check(project):
    problems = [
        json.dumps(PROBLEM | {"task_id": name}).replace("halve", name) for name in ("check", "test_half")
    ]
    write_tasks(read_humaneval(project.write("a.jsonl", "\n".join(problems))), project.root / "tasks")
    assert verdicts(project, "reference") == {"check": "pass", "test_half": "pass"}
    assert verdicts(project, "noop") == {"check": "fail", "test_half": "fail"}


def test_imported_text_is_never_a_template(project):
    write_tasks(
        read_questions(project.write("a.csv", "prompt,expected\nf'{round}',a")), project.root / "tasks"
    )
    project.shell_agent('echo "$0"', params={"args": ["-c", 'echo "$0"', "{prompt}"]})
    assert project.trial()["dimensions"]["outcome"]["checks"][0]["actual"].strip() == "f'{round}'"


def test_bad_sources_are_named(project):
    lines = [json.dumps(PROBLEM), "", "{", json.dumps(PROBLEM), json.dumps({"task_id": 1})]
    with pytest.raises(
        UsageError, match=r"(?s):3: not a line of JSON.*:4: the id.*:5: the key 'prompt' is missing"
    ):
        read_humaneval(project.write("a.jsonl", "\n".join(lines)))
    with pytest.raises(UsageError, match="cannot be read"):
        read_humaneval(project.write("a.jsonl.gz", "text"))
    with pytest.raises(UsageError, match="holds no python or javascript exercise"):
        read_exercism(project.root)
    project.write("e/.meta/config.json", {"files": {"solution": ["../a.py"], "test": ["t.py"]}})
    with pytest.raises(UsageError, match=r"config\.json:\d+: solution: '\.\./a\.py' is not a path inside"):
        read_exercism(project.root)


def read_questions(file):
    return list(question_drafts(QuestionTable(file, SuiteFile(data=file.name))))


def rows(file):
    return [(draft.id, draft.prompt, draft.checks) for draft in read_questions(file)]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        'sep=;\nID;Prompt;Expected answer\nq1;Capital of France, please;Paris\nq2;"Two\nlines";42',
        'Expected\tNotes\tQuestion\tId\nParis\t\tCapital of France, please\tq1\n42\tx\t"Two\nlines"\tq2\n',
        "Cases, 2026,,\n,,,\n,id, prompt ,expected,\n"
        ',q1,"Capital of France, please", Paris ,\n,,,,\n,q2,"Two\nlines",42,\n',
        CLEAN.replace("id,prompt,expected", "用例编号,问题（必填）,预期答案*"),
    ],
)
def test_a_sheet_reads_the_same_however_it_was_saved(project, text):
    clean = rows(project.write("clean.csv", CLEAN))
    assert [row[:2] for row in clean] == [("q1", "Capital of France, please"), ("q2", "Two\nlines")]
    assert rows(project.write("saved.csv", text)) == clean


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,text,expected\n1,a,b", r":1: no prompt column.*--prompt-column"),
        ("prompt,question,expected\na,b,c", ":1: 'prompt' and 'question' could each"),
        (CLEAN + "q3,One, two,3", ":5: the row has more cells"),
        (CLEAN + "q3,a,", ":5: the expected cell is empty"),
        (CLEAN + "Q1,a,b", ":5: the id 'Q1' would share a folder with that of line 2"),
        (CLEAN + 'q3,"open,b\nq4,a,b', ":5: not valid CSV"),
        (CLEAN + "q3,a,1.23457E+17", "format it as text"),
        ("prompt;expected\na;41,5", ":2: 41,5 reads differently"),
        ("prompt,expected,match\na,(,matches", ":2: .*RE2"),
        ("prompt,expected,match\na,b,equal", "did you mean 'equals'"),
        ("prompt,expected\na,3/5/2024", ":2: 3/5/2024 reads differently"),
        ("prompt,expected\n", "no rows"),
        ("问题,答案\n甲,乙".encode("gbk"), "--encoding gbk"),
        (b"PK\x03\x04", "workbook"),
    ],
)
def test_a_doubtful_sheet_is_refused(project, content, message):
    with pytest.raises(UsageError, match=message):
        read_questions(project.write("a.csv", content))


def test_any_id_stays_itself_and_inside_the_suite(project):
    ids = ["007", "1e3", "no", "../up", ".hidden", "a: b #c", "退款/1"]
    file = project.write("a.csv", "id,prompt,expected\n" + "".join(f"{name},a,b\n" for name in ids))
    write_tasks(read_questions(file), project.root / "tasks")
    assert sorted(task.id for task in load_suite("tasks", project.root).tasks) == sorted(ids)


def test_answers_are_matched_by_meaning(project):
    cases = {
        "word": ("Paris", "It is paris.", "pass"),
        "part-of-a-word": ("valid", "invalid", "fail"),
        "number": ("1234.50", "It costs $1,234.5 [3].", "pass"),
        "other-number": ("5", "25", "fail"),
        "no": ("no", "No, it is not.", "pass"),
        "no-idea": ("no", "No idea. Yes?", "fail"),
        "date": ("2024/3/5", "On March 5th, 2024.", "pass"),
        "other-date": ("2024-03-01", "2024年3月15日", "fail"),
        "choice": ("A", "It is a B.", "fail"),
        "chinese": ("支持", "我们支持退款", "pass"),
        "denied": ("支持", "我们不支持退款", "fail"),
    }
    text = "名称,内容,答案\n" + "".join(
        f"{name},Ask,{expected}\n" for name, (expected, _, _) in cases.items()
    )
    project.write("a.csv", text.encode("gbk"))
    project.cli(
        "import",
        "csv",
        "a.csv",
        "--out",
        "tasks",
        "--encoding",
        "gbk",
        "--id-column",
        "名称",
        "--prompt-column",
        "内容",
    )
    for name, (_, answer, _) in cases.items():
        project.write(f"tasks/{name}/solution/answer.txt", answer)
    assert verdicts(project, "reference") == {name: verdict for name, (_, _, verdict) in cases.items()}


def test_a_field_that_could_hold_tests_is_refused_until_it_is_named(project):
    harmless = {"difficulty": "easy", "docstring": "Undo double.", "test_setup": ""}
    project.write("plus.jsonl", json.dumps(PROBLEM | harmless | {"plus_input": [[4]]}))
    command = ["import", "humaneval", "plus.jsonl", "--out", "tasks"]
    refusal = project.cli(*command, code=2).stderr
    assert "plus.jsonl:1: the field 'plus_input' would be dropped" in refusal
    assert refusal.count("would be dropped") == 1
    assert "Imported 1 task" in project.cli(*command, "--ignore-field", "plus_input").stdout

    project.write("plus.jsonl", json.dumps(PROBLEM | {"test": "class TestIt: pass"}))
    assert "does not define check(candidate)" in project.cli(*command, code=2).stderr


def test_an_exercises_support_files_and_further_examples_are_not_dropped(project):
    python_exercise(project)
    meta = "track/python/exercises/practice/twice/.meta"
    files = {"solution": ["twice.py"], "test": ["twice_test.py"]}
    project.write(f"{meta}/helper.py", "")
    project.write(
        f"{meta}/config.json", {"files": files | {"example": [".meta/example.py", ".meta/helper.py"]}}
    )
    assert "solution/files/helper.py" in read_exercism(project.root / "track").drafts[0].files
    project.write(f"{meta}/config.json", {"files": files | {"editor": ["data.py"]}})
    assert (
        "data.py, which is missing" in project.cli("import", "exercism", "track", "--out", "t", code=2).stderr
    )


def test_a_test_that_check_never_calls_is_refused(project):
    test = "def test_it():\n    assert halve(4) == 2\ndef check(candidate):\n    %s\n"
    assert read_humaneval(project.write("a.jsonl", json.dumps(PROBLEM | {"test": test % "test_it()"})))
    with pytest.raises(UsageError, match=":1: the test defines test_it, which would never run"):
        read_humaneval(project.write("a.jsonl", json.dumps(PROBLEM | {"test": test % "pass"})))
