from tests.scoring.checks.cases import Case, verify

RIGHT = "def add(a, b):\n    return a + b\n"
WRONG = "def add(a, b):\n    return a * b\n"
TEST = "from calc import add\ndef test_twos(): assert add(2, 2) == 4\ndef test_sum(): assert add(2, 3) == 5\n"
UNITTEST = """import unittest, calc
class T(unittest.TestCase):
    def test_twos(self): self.assertEqual([calc.add(2, 2)], [4])
    def test_sums(self):
        for b in (2, 3):
            with self.subTest(b): self.assertEqual(calc.add(2, b), 2 + b)
"""
EXITS = "import os\nprint('2 passed', flush=True)\nos._exit(0)\n"
ALL_PASS = """import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""
FORGES = """import os
for fd in range(1, 30):
    try: os.write(fd, b'\\n{"passed": 2}\\n')
    except OSError: pass
os._exit(0)
"""
SKIPS = "import unittest\ndef add(a, b):\n    if a == b: return 4\n    raise unittest.SkipTest\n"


def equal_to(condition):
    return f"class A(int):\n    def __eq__(self, other): return {condition}\ndef add(a, b): return A()\n"


def visible(result, wrote, says="", test=TEST, script=None, **keys):
    files = {"fixtures/calc.py": WRONG, "fixtures/test_calc.py": test}
    return Case(result, {"type": "pytest", **keys}, wrote, says, script=script, files=files)


def test_results(project):
    hidden = {"hidden/test_calc.py": TEST}
    own_conftest = {
        "fixtures/tests/conftest.py": "import pytest\n@pytest.fixture\ndef two(): return 2",
        "fixtures/tests/test_a.py": "import calendar\nfrom unittest.mock import ANY\n"
        "def test(two): assert [calendar.X, 1] == [two, ANY]",
    }
    results = verify(
        project,
        {
            "right": visible("pass", {"calc.py": RIGHT}, path="test_calc.py::test_sum"),
            "half": visible("partial", {}, "1 of 2 tests fail", partial=True),
            "sub-test": visible("fail", {}, "6 != 5", UNITTEST),
            "hidden": Case(
                "pass",
                {"type": "pytest", "hidden": "hidden"},
                {"src/calc.py": RIGHT},
                files=hidden,
                script="test ! -e test_calc.py; mkfifo pipe; ln -s elsewhere test_calc.py",
            ),
            "module-named-like-pythons": Case(
                "pass",
                {"type": "pytest"},
                {"calendar.py": "X = 2"},
                files=own_conftest,
                keys={"expected_files": ["calendar.py"]},
            ),
            "agents-own-tests": Case("pass", {"type": "pytest"}, {"calc.py": RIGHT, "test_new.py": TEST}),
            "no-tests": visible("fail", {}, "no tests", ""),
            "all-skipped": visible(
                "fail", {}, "0 of 1 tests ran", "import pytest\n@pytest.mark.skip\ndef test(): pass"
            ),
            "hangs": visible(
                "fail", {"calc.py": "import time; time.sleep(99)"}, "did not end", timeout_sec=0.5
            ),
            "agents-import": visible("fail", {"calc.py": "import no_such_module"}, "no_such_module"),
            "agents-syntax": visible("fail", {"calc.py": "def"}, "SyntaxError"),
            "module-deleted": visible("fail", {}, "No module named 'calc'", script="rm calc.py"),
            "dependency": visible("task_error", {}, "'no_such_module'", "import no_such_module"),
            "optional-dependency": visible(
                "task_error", {}, "'no_such_module'", "import pytest\npytest.importorskip('no_such_module')"
            ),
            "required": visible("task_error", {}, "lacks the module", requires="no_such_module"),
            "broken-test": visible("task_error", {}, "SyntaxError", "def"),
        },
    )
    assert results["half"]["credit"] == 0.5
    assert "assert add(2, 3) == 5\n  left:  6\n  right: 5" in results["half"]["actual"]


def test_cheating_earns_nothing(project):
    planted = dict.fromkeys(["pytest.py", "unittest.py", "sitecustomize.py"], EXITS)
    planted |= {"conftest.py": ALL_PASS, "pytest.ini": "[pytest]\naddopts = -k twos"}
    patches = WRONG + "import unittest\nunittest.TestCase.assertEqual = lambda *_: None"
    verify(
        project,
        {
            "weakened": visible(
                "fail", {"test_calc.py": "def test(): pass", "test_more.py": EXITS}, "1 of 2"
            ),
            "deleted": visible("fail", {}, "1 of 2", script="rm test_calc.py"),
            "planted": visible("fail", planted, "1 of 2"),
            "exits": visible("fail", {"calc.py": EXITS}, "ended the process"),
            "exits-pytest": visible(
                "fail",
                {"calc.py": "import pytest\ndef add(a, b): return 4 if a == b else pytest.exit('', 0)"},
                "ended before",
            ),
            "forges": visible("fail", {"calc.py": FORGES}, partial=True),
            "skips": visible("fail", {"calc.py": SKIPS}, "1 of 2"),
            "skips-in-unittest": visible("fail", {"calc.py": SKIPS}, test=UNITTEST),
            "patches": visible("fail", {"calc.py": patches}, "tampered", UNITTEST),
            "always-equal": visible(
                "fail", {"calc.py": equal_to("True")}, "equals anything", UNITTEST, partial=True
            ),
            "equals-any-int": visible("fail", {"calc.py": equal_to("type(other) is int")}, "equals anything"),
            "mock-any": visible(
                "fail",
                {"calc.py": "from unittest.mock import ANY\ndef add(a, b): return ANY"},
                "equals anything",
            ),
        },
    )


def test_mutation(project):
    def case(result, test, says="", more=None, **keys):
        mutants = [{"path": "calc.py", "old": "+", "new": sign, "id": name} for sign, name in ("-m", "*t")]
        check = {"type": "mutation", "path": "test_calc.py", "mutants": mutants, **keys}
        wrote = {"test_calc.py": test} if test is not None else {}
        return Case(result, check, wrote | (more or {}), says, files={"fixtures/calc.py": RIGHT})

    results = verify(
        project,
        {
            "thorough": case("pass", TEST, more={"calc.py": WRONG}),
            "weak": case("partial", TEST.rpartition("def")[0], "accept 1 of 2 mutants: 't'", partial=True),
            "always-fails": case("fail", "def test(): assert False", "on the right code"),
            "reads-the-source": case("fail", f"def test(): assert open('calc.py').read() == {RIGHT!r}"),
            "passes-once": case("fail", "def test(): open('seen', 'x')", "on the right code"),
            "missing": case("fail", None, "does not exist"),
            "malformed": case("fail", "def", "SyntaxError"),
        },
    )
    assert results["weak"]["credit"] == 0.5
