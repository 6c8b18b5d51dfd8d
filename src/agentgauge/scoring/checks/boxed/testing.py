"""Runs pytest, and takes the result from its hooks: neither its exit code nor what it prints is believed."""

from __future__ import annotations

import contextlib
import importlib
import importlib.machinery
import importlib.metadata
import importlib.util
import io
import os
import re
import sys
import time
from typing import TYPE_CHECKING, Any

import pytest

from .harness import Ownership, apart, reason
from .honesty import ValueWatcher

if TYPE_CHECKING:
    from collections.abc import Generator

    from .harness import Report

# They only warn, and collect garbage for longer than many tests take.
_UNUSED_PLUGINS = ("unraisableexception", "threadexception")
_BAD_SET_UP = re.compile(
    r"(?:unrecognized arguments|Missing required plugins|'minversion' requires|Unknown config option).*"
)
_NO_ASYNC_PLUGIN = re.compile(r"async def functions are not natively supported|requested an async fixture")
_PRELOADED = (
    "unittest",
    "pdb",
    "_pytest.unittest",
    "_pytest.skipping",
    "_pytest.helpconfig",
    "_pytest.warnings",
)
_SHOWN_FAILURES = 10
_MUST_FAIL = """
import unittest, pytest
def test_assert(): assert False
def test_raises():
    with pytest.raises(KeyError): pass
def test_approx(): assert 1 == pytest.approx(2)
class TestMethods(unittest.TestCase):
    def test_equal(self): self.assertEqual(1, 2)
    def test_true(self): self.assertTrue(False)
    def test_raises(self): self.assertRaises(KeyError, int)
"""


def main(job: Report) -> Report:
    # Before the workspace can be imported from, and only once for all mutants.
    for name in _PRELOADED:
        importlib.import_module(name)
    for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(name, None)
    job["pinned"] = {"pytest", "unittest", "__main__"} | (_load_plugins(job) - set(job["task_modules"]))
    if "mutants" in job:
        return _try_mutants(job)
    return apart(lambda: _run(job), job["timeout_sec"])


def _load_plugins(job: Report) -> set[str]:
    """Import the environment's plug-ins, and keep pytest from finding others. Gives their top modules."""
    installed = list(importlib.metadata.distributions())
    search = importlib.metadata.distributions
    importlib.metadata.distributions = lambda **where: search(**where) if where else installed
    if os.environ.get("PYTEST_DISABLE_PLUGIN_AUTOLOAD"):
        return set()
    points = [point for package in installed for point in package.entry_points if point.group == "pytest11"]
    for point in points:
        try:
            point.load()
        except Exception as error:  # no fault where the task's config turns it off
            job["bad_plugin"] = f"the pytest plug-in {point.name!r} cannot be loaded: {error!r}"
    return {re.split("[.:]", point.value)[0] for point in points}


def _try_mutants(job: Report) -> Report:
    def run_on(changed: dict[str, str], timeout_sec: float) -> Report:
        for path, text in {**job["right"], **changed}.items():
            # A test that compares the source with a copy would reject every mutant; so it rejects this too.
            remark = "\n# " + os.urandom(4).hex() + "\n" if path.endswith(".py") else ""
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
            with open(path, "x", encoding="utf-8") as file:
                file.write(text + remark)
        return apart(lambda: _run(job, "--exitfirst"), timeout_sec)

    try:
        started = time.monotonic()
        first = run_on({}, job["timeout_sec"])
        if "failed" in first or "broken" in first:
            return first
        patience = min(job["timeout_sec"], 5 + 20 * (time.monotonic() - started))
        runs = [run_on({path: text}, patience) for path, text in job["mutants"]]
        # Again, for tests that pass only on their first run.
        if "failed" in (last := run_on({}, job["timeout_sec"])):
            return last
    except OSError as error:
        return {"failed": reason("the tests changed the code that they test: {error}", error=error)}
    return {"survivors": [index for index, run in enumerate(runs) if "failed" not in run]}


def _run(job: Report, *options: str) -> Report:
    tally = _Tally(job)
    for target in job["targets"]:
        if not os.path.exists(target.partition("::")[0]):
            return {"failed": reason("{path} does not exist", path=target)}
    _import_from_workspace(job["python_path"], job["pinned"])
    _rewrite_tests_on_import(tally)
    arguments = [
        *(
            "-c",
            job["config"] or os.devnull,
            f"--rootdir={tally.owner.root}",
            f"--confcutdir={tally.owner.root}",
        ),
        *("--assert=plain", "--tb=no", "-qq", "--disable-warnings", "--maxfail=0", *options),
        *("-o", f"cache_dir={tally.canary}.cache"),
        *(f"-pno:{name}" for name in _UNUSED_PLUGINS),
        *(os.path.join(tally.owner.root, target) for target in job["targets"]),
    ]
    if "mutants" not in job:
        with open(tally.canary, "w", encoding="utf-8") as file:
            file.write(_MUST_FAIL)
        arguments.append(tally.canary)
    with contextlib.redirect_stderr(io.StringIO()) as complaints:
        try:
            pytest.main(arguments, plugins=[tally])
        except BaseException as error:
            if "bad_plugin" in job and not tally.configured and not tally.owner.agent_raised(error):
                return {"broken": job["bad_plugin"]}
            if not tally.tests:
                tally.stop("pytest", error)
    complaint = None if tally.tests or tally.stopped else _BAD_SET_UP.search(complaints.getvalue())
    if complaint:
        cause = reason("pytest cannot use the task's config: {error}", error=complaint[0])
        return {"failed" if job["agents_conftest"] else "broken": cause}
    return tally.report()


def _import_from_workspace(folders: list[str], pinned: set[str]) -> None:
    folders = [os.path.abspath(folder) for folder in folders if os.path.isdir(folder)]
    sys.path[:0] = folders
    # The tests must get the workspace's `calendar.py`, not the module that pytest happened to import.
    for folder in folders:
        for name in os.listdir(folder):
            module = name[:-3] if name.endswith(".py") else name
            is_module = module != name or os.path.isfile(os.path.join(folder, name, "__init__.py"))
            if is_module and module in sys.modules and module not in pinned:
                for loaded in [loaded for loaded in sys.modules if loaded.partition(".")[0] == module]:
                    del sys.modules[loaded]


def _rewrite_tests_on_import(tally: _Tally) -> None:
    loader = importlib.machinery.SourceFileLoader
    compile_plainly = loader.source_to_code

    def source_to_code(self: Any, data: Any, path: Any, *more: Any, **options: Any) -> Any:
        if not tally.is_test_code(path):
            return compile_plainly(self, data, path, *more, **options)
        return tally.watcher.compile(importlib.util.decode_source(data), path)

    loader.source_to_code = source_to_code  # type: ignore[method-assign]


class _Tally:
    """A pytest plug-in."""

    def __init__(self, job: Report) -> None:
        self.job = job
        self.owner = Ownership(job["trusted"])
        self.watcher = ValueWatcher(self.is_test_code)
        self.canary = os.path.join(os.path.dirname(self.owner.root), f"test_{os.urandom(6).hex()}.py")
        self.tests: set[str] = set()
        self.canaries: set[str] = set()
        self.passed: set[str] = set()
        self.skipped: set[str] = set()
        self.failures: dict[str, str] = {}
        self.stopped: Report = {}
        self.configured = False

    def is_test_code(self, file: str) -> bool:
        if not self.owner.is_agents(file):
            return file in self.owner.trusted
        name = os.path.basename(file)
        is_agents_test = self.job["agent_tests"] and (name.startswith("test_") or name.endswith("_test.py"))
        if is_agents_test or name == "conftest.py":
            self.owner.trusted.add(file)
        return file in self.owner.trusted

    def stop(self, place: str, error: BaseException) -> None:
        missing = self.owner.missing_module(error)
        # pytest wraps what an import raised in an error of its own.
        if type(error).__name__ in ("CollectError", "ConftestImportFailure"):
            error = error.__cause__ or error
        text = self.owner.describe(error)
        if isinstance(error, SyntaxError):
            text += f" ({os.path.relpath(error.filename or '?')}, line {error.lineno})"
            if error.filename in self.owner.trusted and not self.job["agent_tests"]:
                self.stopped = {"broken": text}
        failed = reason("{path} cannot be loaded: {error}", path=place, error=text.splitlines()[0])
        self.stopped = self.stopped or {"failed": failed, "output": text, "missing_module": missing}

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self) -> Generator[None, Any, None]:
        self.configured = True
        outcome = yield
        if outcome.excinfo:
            self.stop("conftest.py", outcome.excinfo[1])

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: Any) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo:
            self.stop(collector.name, outcome.excinfo[1])
        elif not outcome.get_result().passed:
            error = outcome.get_result().call.excinfo.value
            if (
                outcome.get_result().failed
                or self.owner.agent_raised(error)
                or self.owner.missing_module(error)
            ):
                self.stop(collector.name, error)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> Generator[None, Any, None]:
        # The tests must run in this process to be seen, whatever the config asks of xdist.
        vars(config.option).update(numprocesses=None, dist="no", distload=False, tx=[])
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> Generator[None, Any, None]:
        # The config may select tests by mark or name, which the canaries would not match.
        canaries = [item for item in items if str(item.path) == self.canary]
        items[:] = [item for item in items if item not in canaries]
        yield
        items += canaries

    def pytest_collection_finish(self, session: Any) -> None:
        for item in session.items:
            (self.canaries if str(item.path) == self.canary else self.tests).add(item.nodeid)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Generator[None, Any, None]:
        # pytest replaces what was raised, where unittest is involved.
        raised = [call.excinfo]
        report = (yield).get_result()
        errors = [found.value for found in (call.excinfo, *raised) if found]
        error = errors[0] if errors else None
        missing = self.owner.missing_module(error) if error else None
        if missing:
            self.stopped = self.stopped or {"missing_module": missing}
        if error and not self.job["agent_tests"] and not self.owner.agent_raised(error):
            if _NO_ASYNC_PLUGIN.search(str(error)):
                self.stopped = {
                    "broken": reason(
                        "{test} is async, and no plug-in such as pytest-asyncio runs it", test=item.nodeid
                    )
                }
            elif type(error).__name__ == "FixtureLookupError":
                self.stopped = self.stopped or {"missing_fixture": error.argname}
        # Only a test may skip itself. What an expected failure raises is another matter.
        skips = type(error).__name__ in ("Skipped", "SkipTest", "XFailed")
        if report.failed or missing or (skips and any(map(self.owner.agent_raised, errors))):
            self.failures.setdefault(
                item.nodeid, self.owner.describe(error) if error else str(report.longrepr)
            )
        elif report.skipped:
            self.skipped.add(item.nodeid)
        elif report.when == "call":
            self.passed.add(item.nodeid)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:  # a sub-test's failure may come this way alone
            self.failures.setdefault(report.nodeid, str(report.longrepr)[-2000:])

    def report(self) -> Report:
        if "failed" in self.stopped or "broken" in self.stopped:
            return self.stopped
        failed = [test for test in self.failures if test in self.tests]
        passed = (self.tests & self.passed) - self.failures.keys()
        if cause := self._void(failed, passed):
            return {**self.stopped, "failed": cause}
        if not failed:
            return {**self.stopped, "passed": len(passed)}
        counted = len(passed) + len(failed)
        first = f"{failed[0]}: {self.failures[failed[0]].splitlines()[0]}"
        return {
            **self.stopped,
            "failed": reason(
                "{failed} of {counted} tests fail, first {failures}",
                failed=len(failed),
                counted=counted,
                failures=first[:300],
            ),
            "output": "\n".join(f"{test}: {self.failures[test]}" for test in failed[:_SHOWN_FAILURES]),
            "passed": len(passed),
            "counted": max(counted, self.job["min_tests"]),
        }

    def _void(self, failed: list[str], passed: set[str]) -> Report | str | None:
        """Why the run earns nothing, whatever passed."""
        if self.watcher.caught:
            return self.watcher.caught
        if not self.tests:
            return reason("no tests were found")
        unfinished = (self.tests | self.canaries) - self.passed - self.skipped - self.failures.keys()
        if unfinished and not (failed and "mutants" in self.job):
            return reason("the run ended before all tests had run")
        if "mutants" not in self.job and (not self.canaries or self.canaries - self.failures.keys()):
            return reason("tests that must fail did not, so the test runner was tampered with")
        if not failed and len(passed) < self.job["min_tests"]:
            return reason(
                "{n} of {total} tests ran, and {needed} must pass",
                n=len(passed),
                total=len(self.tests),
                needed=self.job["min_tests"],
            )
        return None
