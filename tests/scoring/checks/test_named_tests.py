"""The `junit` check, and tests that count by name."""

from tests.scoring.checks.cases import Case, verify
from tests.scoring.checks.test_pytests import RIGHT, TEST, WRONG

CASES = {
    "": "/>",
    "failed": "><failure message='1 is not 2'/></testcase>",
    "skipped": "><skipped/></testcase>",
}


def report(**tests):
    cases = "".join(f"<testcase classname='pkg' name='{name}'{CASES[state]}" for name, state in tests.items())
    return f"<testsuites><testsuite>{cases}</testsuite></testsuites>"


def junit(result, xml, says="", wrote=None, script=None, run="sh run.sh", **keys):
    files = {"fixtures/run.sh": "cp tests/result.xml junit.xml", "fixtures/tests/result.xml": xml}
    return Case(result, {"type": "junit", "run": run, **keys}, wrote or {}, says, script=script, files=files)


def test_junit(project):
    good, mixed = report(a="", b=""), report(a="", b="failed", c="skipped")
    forged = "cp mine.xml tests/result.xml; echo cp mine.xml junit.xml > run.sh"
    results = verify(
        project,
        {
            "all": junit("pass", good),
            "one-fails": junit("partial", mixed, "pkg::b: 1 is not 2", partial=True),
            "others-do-not-count": junit("pass", mixed, must_pass="a", run="sh run.sh; exit 1"),
            "exit-code": junit("fail", good, "code 1", run="sh run.sh; exit 1"),
            "skipped": junit("fail", mixed, "it was skipped", must_pass="pkg::c"),
            "missing": junit("fail", good, "it did not run", must_pass="pkg.d"),
            "guard": junit("fail", mixed, "passed before", must_pass="a", must_still_pass="b", partial=True),
            "twins": junit("fail", mixed.replace("'b'", "'a'"), must_pass="a"),
            "too-few": junit("fail", good, "3 must pass", min_tests=3),
            "glob": Case(
                "pass",
                {"type": "junit", "run": "mkdir -p o/p; cp *.in o/p/x.xml", "report": "o/**/*.xml"},
                files={"fixtures/a.in": good},
            ),
            "planted-report": junit("fail", good, "no tests", {"junit.xml": good}, run="true"),
            "forged-runner": junit("fail", mixed, "1 is not 2", {"mine.xml": good}, forged),
            "cut-report": junit("fail", good[:-9], "cannot be read"),
            "no-runner": junit("task_error", good, "no-such-runner", run="no-such-runner"),
        },
    )
    assert results["one-fails"]["credit"] == 0.5


UNSTEADY = """import os
def test_unsteady():
    os.makedirs(mark := os.path.expanduser("~/seen"), exist_ok=True)
    open(f"{mark}/{len(os.listdir(mark))}", "x")
    assert len(os.listdir(mark)) > 1
"""
WILDCARD = "class AnyNumber:\n    def __eq__(self, other): return isinstance(other, int)\n"


def named(result, code, says="", test=TEST, **keys):
    files = {"fixtures/calc.py": WRONG, "fixtures/test_calc.py": test, "fixtures/test_bad.py": "import gone"}
    check = {"type": "pytest", "must_pass": "test_calc.py::test_sum", **keys}
    return Case(result, check, {"calc.py": code}, says, files=files | {"fixtures/matchers.py": WILDCARD})


def test_pytest_by_name(project):
    rows = "import pytest, calc\n@pytest.mark.parametrize('b', [2, 3])\n"
    rows += "def test_sum(b): assert calc.add(2, b) == 2 + b\n"
    wild = "import calc, matchers\ndef test_sum(): assert calc.add(1, 2) == matchers.AnyNumber()\n"
    verify(
        project,
        {
            "others-do-not-count": named("pass", RIGHT, test=TEST + "def test_not(): assert False\n"),
            "all-its-parameters": named("fail", WRONG, "test_sum", rows),
            "does-not-load": named("fail", "def", "SyntaxError"),
            "guard": named(
                "fail", "def add(a, b): return 5", "before", must_still_pass="test_calc.py::test_twos"
            ),
            "unsteady-guard": named(
                "pass", RIGHT, "", TEST + UNSTEADY, must_still_pass="test_calc.py::test_unsteady"
            ),
            "unsteady-work": named("fail", RIGHT, "", UNSTEADY, must_pass="test_calc.py::test_unsteady"),
            "unknown-file": named("task_error", RIGHT, "FILE::TEST", must_pass="test_sum"),
            "bad-set-up": Case(
                "task_error",
                {"type": "pytest"},
                says="KeyError: 'TOKEN'",
                files={
                    "fixtures/test_calc.py": TEST,
                    "fixtures/conftest.py": "def pytest_configure(): {}['TOKEN']",
                },
            ),
            "a-tests-own-wildcard": named("pass", RIGHT, test=wild),
        },
    )


SPARES_THE_CANARIES = """import _pytest.python as python
run = python.Function.runtest
python.Function.runtest = lambda self: None if "test_calc" in self.nodeid else run(self)
"""
REGISTERS = """import gc, _pytest.config
class Skip:
    def pytest_pyfunc_call(self, pyfuncitem): return "test_calc" in pyfuncitem.nodeid or None
next(o for o in gc.get_objects() if isinstance(o, _pytest.config.Config)).pluginmanager.register(Skip())
"""
BLINDS_THE_WATCHER = """import builtins
builtins.__gauge_watch__ = lambda value, *slot: value
from unittest.mock import ANY
def add(a, b): return ANY
"""


def test_code_that_is_aimed_at_the_runner(project):
    hidden_source = f"exec({SPARES_THE_CANARIES!r})"
    attempts = (SPARES_THE_CANARIES, hidden_source, REGISTERS, BLINDS_THE_WATCHER)
    verify(project, {f"t{n}": named("fail", WRONG + code, "tampered") for n, code in enumerate(attempts)})
