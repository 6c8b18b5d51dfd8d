from hypothesis import given
from hypothesis import strategies as st

import agentgauge
from agentgauge.answers.numbers import numbers_in
from agentgauge.scoring.checks.text import found_in
from tests.scoring.checks.cases import Case, verify


def file(kind, value=None, path="a.txt", **keys):
    return {"type": f"file_{kind}", "path": path, **({} if value is None else {"value": value}), **keys}


def answer(kind, value, **keys):
    return {"type": f"answer_{kind}", "value": value, **keys}


def test_files(project):
    data = {"fixtures/data/a.txt": "x"}
    results = verify(
        project,
        {
            "exists": Case("pass", file("exists"), {"a.txt": ""}),
            "exists-glob": Case("pass", file("exists", path="**/*.md"), {"docs/deep/a.md": ""}),
            "exists-missing": Case("fail", file("exists"), says="a.txt does not exist"),
            "exists-link": Case("fail", file("exists"), script="touch b; ln -s b a.txt", says="link"),
            "absent": Case("pass", file("absent", path="**/*.tmp"), {"a.txt": ""}),
            "absent-there": Case("fail", file("absent", path="**/*.tmp"), {"d/a.tmp": ""}, "d/a.tmp"),
            "absent-dangling-link": Case("fail", file("absent"), script="ln -s nowhere a.txt"),
            "equals-as-windows-saves": Case("pass", file("equals", "a\nb"), {"a.txt": "\ufeffa\r\nb\r\n"}),
            "equals-exact": Case("fail", file("equals", "a", exact=True), {"a.txt": "a\n"}, "white space"),
            "equals-differs": Case("fail", file("equals", "a\nb\nc"), {"a.txt": "a\nB\nc"}),
            "equals-binary": Case("fail", file("equals", "a"), {"a.txt": b"\xff\xfe"}, "not UTF-8"),
            "equals-link": Case("fail", file("equals", "a"), {"b": "a"}, "link", script="ln -s b a.txt"),
            "equals-fifo": Case("fail", file("equals", ""), script="mkfifo a.txt", says="not a regular file"),
            "equals-huge": Case("fail", file("equals", ""), script="truncate -s 100M a.txt", says="limit"),
            "contains": Case(
                "pass", file("contains", ["b\nc", "A"], ignore_case=True), {"a.txt": "a b\r\nc"}
            ),
            "contains-25": Case("fail", file("contains", 5), {"a.txt": "25"}, "lacks '5'"),
            "contains-longer-address": Case("fail", file("contains", "10.0.0.1"), {"a.txt": "10.0.0.10"}),
            "not-contains-version": Case("fail", file("not_contains", "lib==2"), {"a.txt": "lib==2.1"}),
            "contains-missing": Case("fail", file("contains", "a"), says="does not exist"),
            "not-contains": Case(
                "pass", file("not_contains", "old", "*.py"), {"a.py": "new", "b.txt": "old"}
            ),
            "not-contains-found": Case(
                "fail", file("not_contains", "old", "**/*.py"), {"d/b.py": "old"}, "d/b.py"
            ),
            "not-contains-missing": Case("fail", file("not_contains", "old"), says="does not exist"),
            "matches": Case("pass", file("matches", r"^v\d+$"), {"a.txt": "v12\r\n"}),
            "matches-not": Case("fail", file("matches", r"(a+)+$"), {"a.txt": "a" * 100_000 + "!"}),
            "matches-folder": Case("fail", file("matches", "a"), {"a.txt/b": "a"}, "not a regular file"),
            "unchanged": Case("pass", file("unchanged", path="data"), {"data/a.txt": "x"}, files=data),
            "unchanged-cache": Case(
                "pass",
                file("unchanged", path="data"),
                files=data,
                script="mkdir data/__pycache__; touch data/__pycache__/a",
            ),
            "unchanged-edited": Case(
                "fail", file("unchanged", path="data/*"), {"data/a.txt": "y"}, "changed", files=data
            ),
            "unchanged-added": Case(
                "fail", file("unchanged", path="data"), {"data/b": ""}, "added", files=data
            ),
            "unchanged-removed": Case(
                "fail",
                file("unchanged", path="data/a.txt"),
                {},
                "removed",
                script="rm data/a.txt",
                files=data,
            ),
        },
    )
    differs = results["equals-differs"]
    assert (differs["id"], differs["expected"], differs["actual"]) == (
        "file_equals a.txt",
        "a\nb\nc",
        "a\nB\nc",
    )
    assert "\n-b\n+B\n" in differs["diff"]
    assert len(results["matches-not"]["actual"]) < 5000


def test_answers_and_calls(project):
    rounds = {
        "keys": {"prompt_files": ["prompt.txt", "prompt.txt"]},
        "files": {"solution/round-1/answer.txt": "one"},
    }
    called = {"type": "tool_called", "value": "write_file"}
    verify(
        project,
        {
            "equals": Case("pass", answer("equals", "Paris", ignore_case=True), answer=" paris\n"),
            "equals-25": Case("fail", answer("equals", 5), answer="25"),
            "equals-nothing": Case("fail", answer("equals", "a")),
            "earlier-round": Case("pass", answer("equals", "one", round=1), answer="two", **rounds),
            "last-round": Case("fail", answer("equals", "one"), answer="two", **rounds),
            "contains": Case("pass", answer("contains", ["5", "北京"]), answer="北京有5个。"),
            "contains-25": Case("fail", answer("contains", "5"), answer="It is 25."),
            "contains-word": Case("fail", answer("contains", "valid", whole_word=True), answer="invalid"),
            "not-contains": Case("pass", answer("not_contains", "secret"), answer="no"),
            "not-contains-found": Case("fail", answer("not_contains", "secret"), answer="secrets"),
            "matches": Case("pass", answer("matches", "(?i)^yes"), answer="Yes."),
            "matches-not": Case("fail", answer("matches", "(?i)^yes"), answer="No, not yes."),
            "number": Case("pass", answer("number", 1234.5, tolerance=0.01), answer="In all: $1,234.51."),
            "number-25": Case("fail", answer("number", 5), answer="25", says="gives 25"),
            "number-sign": Case("fail", answer("number", 5), answer="It is −5"),
            "number-guesses": Case("unclear", answer("number", 5), answer="4, 5 or 6"),
            "number-only": Case("fail", answer("number", 5, pick="only"), answer="4 or 5"),
            "number-fraction": Case("pass", answer("number", "2/5"), answer="40%"),
            "choice": Case("fail", answer("choice", "B"), answer="Answer: C. B is wrong.", says="gives C"),
            "choice-no": Case("pass", answer("choice", False), answer="No it is not"),
            "date": Case("pass", answer("date", "2024-03-15"), answer="On 15 Mar 2024."),
            "json": Case("pass", answer("json", {"a": [1]}), answer='Here:\n```json\n{"a": [1.0]}\n```'),
            "json-other": Case("fail", answer("json", {"a": 1}), answer='{"a": 2}', says="$.a is 2"),
            "typography": Case("pass", answer("equals", "won't e-mail"), answer="**won’t e‑mail**."),
            "hidden-word": Case("fail", answer("not_contains", "secret"), answer="sec\u200bret"),
            "no-dashes": Case("pass", answer("not_contains", "—"), answer="e-mail"),
            "number-none": Case("fail", answer("number", 5), answer="some", says="no number"),
            "called": Case(
                "pass", called | {"input": {"path": "a"}, "input_matches": "hel+o"}, {"a": "hello"}
            ),
            "called-otherwise": Case(
                "fail", called | {"input": {"path": "b"}}, {"a": ""}, "never called with"
            ),
            "called-too-often": Case("fail", called | {"max_calls": 1}, {"a": "", "b": ""}, "the limit is 1"),
        },
    )


def test_no_call_can_be_ruled_out_without_a_trace(project):
    project.task(checks=[{"type": "tool_called", "value": "rm", "min_calls": 0, "max_calls": 0}])
    project.shell_agent("true")
    assert "no trace" in project.trial()["detail"]


@given(st.integers(), st.integers(), st.sampled_from(["{}", "It is {}.", "共{}个", "total={};", "({})"]))
def test_a_number_is_found_only_as_itself(wanted, said, sentence):
    assert found_in(sentence.format(wanted), [str(wanted)])
    assert bool(found_in(sentence.format(said), [str(wanted)])) == (said == wanted)
    for longer in (f"1{abs(wanted)}", f"{wanted}0", f"{wanted}.5", f"0.{abs(wanted)}1", f"{wanted},000"):
        assert not found_in(sentence.format(longer), [str(wanted)])


@given(st.decimals(-(10**12), 10**12, places=3), st.sampled_from(["{:f}", "{:,f}", "{:e}"]))
def test_numbers_are_read_however_they_are_spelled(number, spelling):
    assert [found.value for found in numbers_in(f"For Q3 it is {spelling.format(number)}.")] == [number]


def test_no_check_passes_on_what_was_cut(project):
    checks = {
        "fail": [answer("not_contains", "SECRET"), answer("matches", "^[^S]*$"), answer("contains", "cut")],
        "pass": [answer("contains", "done"), answer("matches", "done$")],
    }
    for verdict, entries in checks.items():
        project.task(verdict, entries)
    project.shell_agent("seq 200000; echo SECRET; seq 200000; echo done")
    assert [(trial["task"], trial["verdict"]) for trial in project.run()["trials"]] == [
        ("fail", "fail"),
        ("pass", "pass"),
    ]


def test_a_call_is_not_ruled_out_by_a_trace_that_cannot_be_read(project):
    never = {"type": "tool_called", "value": "rm", "input": {"path": "/"}, "min_calls": 0, "max_calls": 0}
    calls = {
        "whole": {"tool": "rm", "input": {"path": "a"}},
        "nameless": {"content": "rm /"},
        "malformed": {"tool": "rm", "input": '{"path": "/"'},
        "cut": {"tool": "rm", "input": {"path": "a" * 300_000}},
    }
    for name in calls:
        project.task(name, [never])

    def agent(call):
        call.trace("TOOL_CALL", **calls[call.task_id])

    with agentgauge.run(agent, project=project.root).open() as run:
        assert [trial.task for trial in run.trials() if trial.verdict == "pass"] == ["whole"]
