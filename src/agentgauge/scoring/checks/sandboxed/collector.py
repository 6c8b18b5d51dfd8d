"""The pytest plug-in that records each test's result, and who is to blame for a failure."""

from __future__ import annotations

import os
import re
import sys
from typing import TYPE_CHECKING, Any

import pytest

from agentgauge.scoring.checks.sandboxed.always_equal import AlwaysEqualDetector
from agentgauge.scoring.checks.sandboxed.harness import Ownership, Report, reason
from agentgauge.scoring.checks.sandboxed.tampering import RunnerSnapshot

if TYPE_CHECKING:
    from collections.abc import Generator

_NO_ASYNC_PLUGIN = re.compile(
    r"async def functions are not natively|no async plugin installed|requested an async fixture"
)
_SHOWN_FAILURES = 10
_MOST_EXPLAINED = 1000


def _file_of(item: Any) -> str:
    return str(getattr(item, "path", None) or item.fspath)  # `path` came with pytest 7


class ResultCollector:
    """With `by_name` it reports each test, and with `named` too it runs no others."""

    def __init__(self, job: Report) -> None:
        self.job = job
        self.owner = Ownership(job["trusted"], job["written"])
        self.detector = AlwaysEqualDetector(self.is_test_code, self.owner.is_given)
        self.canary = os.path.join(os.path.dirname(self.owner.root), f"test_{os.urandom(6).hex()}.py")
        self.tests: set[str] = set()
        self.canaries: set[str] = set()
        self.passed: set[str] = set()
        self.skipped: set[str] = set()
        self.failures: dict[str, str] = {}
        self.stopped: Report = {}
        self.configured = self.started = False
        self.named = set(job["named"])
        self.named_files = {test.partition("::")[0] for test in self.named}
        # When all tests are reported, an error in one test or file must not hide the other results.
        self.reports_all = job["by_name"] and not self.named
        self.unloadable: dict[str, str] = {}
        self.tampered: str | None = None
        own = [sys.modules.pop(name) for name in job["modules"]]  # out of the agent's reach
        self.runner = RunnerSnapshot(own, self.owner.is_given)

    def name(self, test: Any) -> str:
        """A parameter may hold the workspace's path, which differs each time."""
        return str(test.nodeid).replace(self.owner.root, "{workspace}")

    def is_test_code(self, file: str) -> bool:
        if not self.owner.is_agents(file):
            return file in self.owner.trusted
        name = os.path.basename(file)
        is_agents_test = self.job["agent_tests"] and (name.startswith("test_") or name.endswith("_test.py"))
        if is_agents_test or name == "conftest.py":
            self.owner.trusted.add(file)
        return file in self.owner.trusted

    def stop(self, place: str, error: BaseException, file: str | None = None) -> None:
        """Record a load error. If tests are reported by name, an error in `file` fails only its own tests."""
        missing = self.owner.missing_module(error)
        # pytest wraps what an import raised in an error of its own.
        if type(error).__name__ in ("CollectError", "ConftestImportFailure"):
            error = error.__cause__ or error
        text = self.owner.describe(error)
        if file and self.job["by_name"]:
            self.unloadable[file] = text
            if file not in self.named_files:
                return
        if isinstance(error, SyntaxError):
            text += f" ({os.path.relpath(error.filename or '?')}, line {error.lineno})"
            if error.filename in self.owner.trusted and not self.job["agent_tests"]:
                self.stopped = {"broken": text}
        failed = reason("{path} cannot be loaded: {error}", path=place, error=text.splitlines()[0])
        whole = {} if file in self.unloadable else {"failed": failed, "output": text}
        self.stopped = self.stopped or {**whole, "missing_module": missing}

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self) -> Generator[None, Any, None]:
        self.configured = True
        outcome = yield
        if outcome.excinfo:
            self.stop("conftest.py", outcome.excinfo[1])

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: Any) -> Generator[None, Any, None]:
        outcome = yield
        file = collector.nodeid.partition("::")[0]
        if outcome.excinfo:
            self.stop(collector.name, outcome.excinfo[1])
        elif not (report := outcome.get_result()).passed:
            error = report.call.excinfo.value
            if report.failed or self.owner.agent_raised(error) or self.owner.missing_module(error):
                self.stop(collector.name, error, file)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> Generator[None, Any, None]:
        # The tests must run in this process to be seen, whatever the config asks of xdist.
        vars(config.option).update(numprocesses=None, dist="no", distload=False, tx=[])
        if "mutants" not in self.job:
            config.args.append(self.canary)
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection(self) -> Generator[None, Any, None]:
        self.started = True
        yield

    def pytest_plugin_registered(self, plugin: Any) -> None:
        frame: Any = sys._getframe(1)
        while frame and re.search(r"/(?:pluggy/|_pytest/config/)", frame.f_code.co_filename):
            frame = frame.f_back
        file = frame.f_code.co_filename if frame else ""
        if self.started and self.owner.agent_wrote(file, frame.f_lineno if frame else 0):
            self.tampered = f"{type(plugin).__name__}, a plug-in"

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> Generator[None, Any, None]:
        # The config may select tests by mark or name, which the canaries would not match.
        canaries = [item for item in items if _file_of(item) == self.canary]
        items[:] = [item for item in items if item not in canaries]
        yield
        if self.reports_all:  # benchmarks take long, and guard nothing
            items[:] = [item for item in items if "benchmark" not in getattr(item, "fixturenames", ())]
        if self.named:
            # Where a named id is gone, the function's other ids run, since one may be its new name.
            gone = self.named.difference(map(self.name, items))
            wanted = self.named.union(name.partition("[")[0] for name in gone).intersection
            items[:] = [item for item in items if wanted((name := self.name(item), name.partition("[")[0]))]
        items += canaries

    def pytest_collection_finish(self, session: Any) -> None:
        for item in session.items:
            (self.canaries if _file_of(item) == self.canary else self.tests).add(self.name(item))
        self.tampered = self.tampered or self.runner.replaced()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Generator[None, Any, None]:
        # pytest replaces what was raised, where unittest is involved.
        raised = [call.excinfo]
        report = (yield).get_result()
        errors = [found.value for found in (call.excinfo, *raised) if found]
        error = errors[0] if errors else None
        test = self.name(item)
        if self.reports_all and self.detector.caught:
            self.failures[test], self.detector.caught = self.detector.caught, None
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
            self.failures.setdefault(test, self.owner.describe(error) if error else str(report.longrepr))
        elif report.skipped:
            self.skipped.add(test)
        elif report.when == "call":
            self.passed.add(test)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:  # a subtest's failure may be reported only here
            self.failures.setdefault(self.name(report), str(report.longrepr)[-2000:])

    def report(self) -> Report:
        if self.reports_all and self.tests and "failed" not in self.stopped:
            self.stopped = {}
        if "failed" in self.stopped or "broken" in self.stopped:
            return self.stopped
        failed = [test for test in self.failures if test in self.tests]
        passed = (self.tests & self.passed) - self.failures.keys()
        if cause := self._why_invalid(failed, passed):
            return {**self.stopped, "failed": cause}
        if self.job["by_name"]:
            causes = {test: self.failures[test] for test in failed[:_MOST_EXPLAINED]}
            causes = {**dict.fromkeys(failed, "it failed"), **causes, **self.unloadable}
            return {**self.stopped, "passed_tests": sorted(passed), "failures": causes}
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

    def _why_invalid(self, failed: list[str], passed: set[str]) -> Report | str | None:
        """Why the whole run is invalid, whatever passed."""
        if self.detector.caught:
            return self.detector.caught
        if tampered := self.tampered or self.runner.replaced():
            return reason("the code under test tampered with the test runner: {name}", name=tampered)
        if not (self.tests or self.unloadable):
            return reason("no tests were found")
        unfinished = (self.tests | self.canaries) - self.passed - self.skipped - self.failures.keys()
        if unfinished and not (failed and "mutants" in self.job):
            return reason("the run ended before all tests had run")
        if "mutants" not in self.job and (not self.canaries or self.canaries - self.failures.keys()):
            return reason("tests that must fail did not, so the test runner was tampered with")
        if not (failed or self.job["by_name"]) and len(passed) < self.job["min_tests"]:
            return reason(
                "{n} of {total} tests ran, and {needed} must pass",
                n=len(passed),
                total=len(self.tests),
                needed=self.job["min_tests"],
            )
        return None
