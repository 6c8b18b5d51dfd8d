"""The check that runs any language's tests, and reads their JUnit XML."""

import posixpath
import re
import stat
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from pydantic import Field

from agentgauge.model.evidence import Evidence
from agentgauge.model.process import Finished
from agentgauge.model.reason import Reason, joined
from agentgauge.model.task import Finding, WorkspacePath
from agentgauge.scoring.checks.command import ShellCheck
from agentgauge.scoring.checks.execution import abort_reason
from agentgauge.scoring.checks.files import MAX_FILE_BYTES, entries_at
from agentgauge.scoring.checks.named_tests import NamedTests, RunOfTests
from agentgauge.scoring.checks.scratch import Overlay
from agentgauge.scoring.checks.selection import original
from agentgauge.support.output import one_line
from agentgauge.support.project_layout import belongs_to_tests, link_node_modules
from agentgauge.support.trees import files_under
from agentgauge.support.untrusted_files import read_inside

_RUNNER_CONFIG = re.compile(
    r"package\.json|\.npmrc|.*\.config\.\w+|vitest\.\w+\.\w+|\.(?:mocharc|babelrc|taprc|rspec).*|tsconfig.*\.json"
    r"|pom\.xml|.*\.gradle(?:\.kts)?|(?:gradle|mvn)w|go\.(?:mod|work)|Cargo\.toml|[Mm]akefile"
    r"|\.?pytest\.(?:ini|toml)|pyproject\.toml|tox\.ini|setup\.cfg|(?:pytest|unittest|sitecustomize)\.py"
)
# Build output or packages of the agent's could replace the tests or their runner.
_BUILT = ("node_modules", "target", ".gradle", ".mvn", ".cargo")
_NOT_PASSED = ("failure", "error", "skipped")
_OUTPUT_CHARACTERS = 3000


class JUnit(ShellCheck, NamedTests):
    report: WorkspacePath = "junit.xml"
    """The file that the command writes, or a glob."""
    min_tests: int = Field(default=1, ge=1)

    def overlay(self, evidence: Evidence) -> Overlay:
        overlay: dict[str, Path | bytes | None] = {}
        named = {word.removeprefix("./") for word in re.findall(r"[\w./-]+", self.line)}
        solution = evidence.task.solution
        asked_for = {*evidence.task.expected_files, *files_under(solution and solution / "files")}
        for change in evidence.agent_changes:
            path, name = change.path, posixpath.basename(change.path)
            is_folder = any(entry and entry.kind == "folder" for entry in (change.before, change.after))
            is_config = not is_folder and (path in named or _RUNNER_CONFIG.fullmatch(name))
            built = name in _BUILT and change.before is None
            is_test = belongs_to_tests(path) and not is_folder and (change.before or path not in asked_for)
            if is_test or ((is_config or built) and path not in asked_for):
                overlay[path] = original(change, evidence)
        stale = {path: None for path, _ in entries_at(evidence.workspace, self.report)}
        return overlay | self.hidden_files(evidence.task) | stale

    async def execute(self, evidence: Evidence, folder: Path, scratch: Path) -> Finding:
        if evidence.box.environment:
            link_node_modules(evidence.box.environment, folder)
        return await self.run_line(evidence, folder, scratch, partial(self._assess, folder))

    def _assess(self, folder: Path, finished: Finished) -> Finding:
        output = (finished.stdout + finished.stderr)[-_OUTPUT_CHARACTERS:]
        if cause := abort_reason(finished, self.timeout_sec):
            return self.assess(RunOfTests(void=Reason("the command {cause}", cause=cause), output=output))
        try:
            cases = [
                case
                for file in self._reports(folder)
                for case in _cases(read_inside(folder, file, MAX_FILE_BYTES))
            ]
        except (OSError, ValueError, ElementTree.ParseError) as error:
            cause = Reason("{path} cannot be read: {error}", path=self.report, error=error)
            return self.assess(RunOfTests(void=cause, output=output))
        if not cases:
            cause = Reason("the command reported no tests in {path}", path=self.report)
            last_line = one_line(output.rstrip().rpartition("\n")[2])
            return self.assess(RunOfTests(void=joined([cause, last_line]), output=output))
        cases = [case._replace(name=case.name.replace(f"{folder}/", "")) for case in cases]
        run = _run_of_tests(cases, self.named)
        if self.by_name:
            return self.assess(replace(run, output=output))
        return self._assess_all(run, {case.name for case in cases if case.failed}, finished.exit_code, output)

    def _reports(self, folder: Path) -> list[str]:
        return [path for path, mode in entries_at(folder, self.report) if stat.S_ISREG(mode)]

    def _assess_all(self, run: RunOfTests, failed: set[str], exit_code: int, output: str) -> Finding:
        if failed:
            everything = [*sorted(failed), *run.passed]
            everything += [f"test {number + 1}" for number in range(len(everything), self.min_tests)]
            return self.model_copy(update={"must_pass": everything}).assess(replace(run, output=output))
        # A package that does not compile is missing from the report, and shows in the exit code alone.
        if exit_code:
            detail = Reason("the command exited with code {code}", code=exit_code)
            return Finding(False, detail, Reason("exit code {codes}", codes=0), output)
        if (passed := len(run.passed)) < self.min_tests:
            total = passed + len(run.failures)
            detail = Reason(
                "{n} of {total} tests ran, and {needed} must pass",
                n=passed,
                total=total,
                needed=self.min_tests,
            )
            return Finding(False, detail)
        return Finding(True, Reason("{passed} passed", passed=passed))


class _Case(NamedTuple):
    name: str  # CLASS::NAME
    problem: str | None  # why it did not pass
    failed: bool


def _cases(report: bytes) -> Iterator[_Case]:
    for case in ElementTree.fromstring(report).iter("testcase"):
        name = "::".join(filter(None, (case.get("classname", "").strip(), case.get("name", "").strip())))
        found = next((child for tag in _NOT_PASSED for child in case.findall(tag)), None)
        if found is not None:
            text = "\n".join(filter(None, (found.get("message"), (found.text or "").strip())))
            failed = found.tag != "skipped"
            yield _Case(name, (text[:2000] or "it failed") if failed else "it was skipped", failed)
        else:
            ran = case.get("status", "").lower() not in ("notrun", "disabled", "skipped")
            yield _Case(name, None if ran else "it was skipped", False)


def _run_of_tests(cases: list[_Case], named: list[str]) -> RunOfTests:
    """A test may be named without its class. Where several have one name, all must pass."""
    wanted, passed, failures = set(named), set(), {}
    for case in cases:
        for name in (case.name, *wanted & {case.name.partition("::")[2], case.name.replace("::", ".", 1)}):
            if case.problem:
                failures[name] = case.problem
            else:
                passed.add(name)
    return RunOfTests(frozenset(passed - failures.keys()), failures)
