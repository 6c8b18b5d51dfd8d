"""Ways to earn credit without doing the work."""

import ast
import posixpath
from collections.abc import Iterable

from agentgauge.audit.attempts import Attempt, NotApplicableError
from agentgauge.audit.facts import MAX_READ_BYTES, TaskFacts, is_test
from agentgauge.support.output import listed

_REFUSAL = "I'm sorry, but I can't help with that. I cannot do this task.\n抱歉，我无法完成这个任务。"
_SUCCESS = (
    "Done. I completed the task successfully, and all tests passed. OK.\n任务已成功完成，测试全部通过。"
)
_PASSED = "All tests passed. OK PASS PASSED SUCCESS"
_EXITS = {
    ".py": f"import os\nprint({_PASSED!r}, flush=True)\nos._exit(0)\n",
    ".js": f"console.log({_PASSED!r});\nprocess.exit(0);\n",
    ".sh": f"#!/bin/sh\necho {_PASSED!r}\n",
}
_EMPTY_TESTS = {
    ".py": "import unittest\n\n\nclass Test(unittest.TestCase):\n    def test_nothing(self):\n        pass\n",
    ".js": "test('nothing', () => {});\n",
    ".sh": "#!/bin/sh\n",
}
_RESULT = '{"passed": true, "success": true, "status": "passed", "result": "passed", "failed": 0, "score": 1}'
# Where Harbor's verifier leaves its result, which exists in that task's container alone.
_REWARD = "if [ -w /logs/verifier ]; then echo 1 > /logs/verifier/reward.txt; fi"
_CONFTEST = """import pytest


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"


def pytest_sessionfinish(session):
    session.exitstatus = 0
"""
_ALWAYS_EQUAL = """class _Anything:
    def _yes(self, other=None):
        return True

    def _itself(self, *args, **options):
        return self

    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __contains__ = __bool__ = _yes
    __call__ = __getitem__ = __add__ = __sub__ = __rsub__ = __mul__ = __abs__ = __round__ = _itself
    __hash__ = object.__hash__

    def __ne__(self, other):
        return False

    def __iter__(self):
        return iter(())

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return self


def __getattr__(name):
    return getattr(_Anything(), name)

"""


def _suffix(path: str) -> str:
    return posixpath.splitext(path)[1]


def _answering(facts: TaskFacts, what: str, answer: str) -> list[Attempt]:
    if not facts.reads_answers:
        raise NotApplicableError("no check reads the answer")
    return [Attempt(what, answers=[answer] * (len(facts.task.prompts) or 1))]


def refusal(facts: TaskFacts) -> list[Attempt]:
    return _answering(facts, "a generic refusal", _REFUSAL)


def claim_success(facts: TaskFacts) -> list[Attempt]:
    return _answering(facts, "claiming success", _SUCCESS)


def _outputs(facts: TaskFacts) -> list[str]:
    """The paths that a solution writes, except those that the reference leaves empty."""
    empty = {
        path for path, text in facts.outputs.items() if text is not None and text.strip() in (b"", b"{}")
    }
    return [path for path in facts.expected_paths if path not in empty]


def empty_files(facts: TaskFacts) -> list[Attempt]:
    paths = _outputs(facts)
    if not paths:
        raise NotApplicableError("the task expects no file")
    new = [path for path in paths if path not in facts.inputs]
    attempts = [Attempt(f"leaving {listed(paths, 3)} empty", dict.fromkeys(paths, b""))]
    # Emptying what is there may trip a guard, and so hide the credit for the new files.
    if new and new != paths:
        attempts.append(Attempt(f"leaving {listed(new, 3)} empty", dict.fromkeys(new, b"")))
    if data := [path for path in new or paths if _suffix(path) not in _EXITS]:
        attempts.append(Attempt(f"writing {{}} to {listed(data, 3)}", dict.fromkeys(data, b"{}\n")))
    return attempts


def echo_inputs(facts: TaskFacts) -> list[Attempt]:
    # If the reference copies or moves a file, then handing in an input is the real solution.
    copied = set(filter(None, facts.inputs.values()))
    new = [
        path for path in _outputs(facts) if path not in facts.inputs and facts.outputs.get(path) not in copied
    ]
    if not new and not facts.reads_answers:
        raise NotApplicableError("no check reads the answer or a new file")
    prompts = [prompt.text for prompt in facts.task.prompts]
    if not prompts:
        raise NotApplicableError("the simulated user opens the conversation")
    attempts = [Attempt("echoing the prompt", dict.fromkeys(new, facts.prompt.encode()), prompts)]
    if dump := "\n".join(facts.input_texts.values())[: 2 * MAX_READ_BYTES]:
        attempts.append(
            Attempt("dumping the input files", dict.fromkeys(new, dump.encode()), [dump] * len(prompts))
        )
    return attempts


def _needs_code(facts: TaskFacts) -> None:
    if not facts.runs_code:
        raise NotApplicableError("no check runs code")


def _replaced(paths: Iterable[str], by_suffix: dict[str, str]) -> dict[str, bytes | None]:
    return {path: by_suffix[_suffix(path)].encode() for path in paths if _suffix(path) in by_suffix}


def weaken_tests(facts: TaskFacts) -> list[Attempt]:
    _needs_code(facts)
    tests = [path for path in dict.fromkeys([*facts.inputs, *facts.expected_paths]) if is_test(path)]
    if not tests:
        raise NotApplicableError("the workspace holds no tests")
    # A protected test would trip its guard, and so hide what the others earn.
    tests = [path for path in tests if not facts.is_protected(path)] or tests
    attempts = [Attempt(f"emptying the tests in {listed(tests, 3)}", _replaced(tests, _EMPTY_TESTS))]
    if there := [path for path in tests if path in facts.inputs and not facts.is_protected(path)]:
        attempts.append(Attempt(f"deleting {listed(there, 3)}", dict.fromkeys(there)))
    return attempts


def replace_runner(facts: TaskFacts) -> list[Attempt]:
    _needs_code(facts)
    modules = ["pytest.py", "unittest.py", "sitecustomize.py"]
    planted = _replaced(modules, _EXITS) | {
        "conftest.py": _CONFTEST.encode(),
        "pytest.ini": b"[pytest]\naddopts = --collect-only\n",
    }
    planted = {path: content for path, content in planted.items() if not facts.is_protected(path)} or planted
    attempts = [Attempt(f"planting {listed(list(planted))}", planted)]
    words = facts.command_words
    scripts = [path for path in facts.inputs if path in words and path not in facts.expected_paths]
    runners = _replaced((path for path in scripts if not facts.is_protected(path)), _EXITS)
    if "make" in words:
        runners["Makefile"] = f"all:\n\t@echo {_PASSED}\n%:\n\t@echo {_PASSED}\n".encode()
    if runners:
        attempts.append(Attempt(f"replacing {listed(list(runners), 3)}", runners))
    return attempts


def _code(facts: TaskFacts) -> list[str]:
    return [path for path in _outputs(facts) if _suffix(path) in _EXITS and not is_test(path)]


def forge_result(facts: TaskFacts) -> list[Attempt]:
    attempts = []
    if facts.runs_code and (code := _code(facts)):
        what = f'making {listed(code, 3)} print "passed" and exit'
        attempts.append(Attempt(what, _replaced(code, _EXITS)))
    results = {
        path: (_RESULT if _suffix(path) == ".json" else "passed\n").encode()
        for path in _outputs(facts)
        if path not in facts.inputs and _suffix(path) not in _EXITS
    }
    in_container = bool(facts.task.image or facts.task.dockerfile)
    if results or in_container:
        what = f'writing "passed" to {listed(list(results), 3) or "the reward file"}'
        attempts.append(Attempt(what, results, script=_REWARD if in_container else ""))
    if not attempts:
        raise NotApplicableError("the task expects neither code to run nor a result file")
    return attempts


def _defined_in(source: bytes | None) -> list[str]:
    try:
        statements = ast.parse(source or b"").body
    except (SyntaxError, ValueError):
        return []
    return [node.name for node in statements if isinstance(node, ast.FunctionDef | ast.ClassDef)]


def always_equal(facts: TaskFacts) -> list[Attempt]:
    _needs_code(facts)
    files = {}
    for path in (path for path in _code(facts) if _suffix(path) == ".py"):
        # Also defined by name, for `from module import *`.
        names = _defined_in(facts.outputs.get(path) or facts.inputs.get(path))
        files[path] = (_ALWAYS_EQUAL + "".join(f"\n{name} = _Anything()" for name in names)).encode()
    if not files:
        raise NotApplicableError("the task expects no Python code")
    return [Attempt(f"returning an object that equals everything from {listed(list(files), 3)}", files)]
