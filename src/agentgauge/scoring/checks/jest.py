"""The check that runs JavaScript tests."""

import json
import posixpath
import secrets
from pathlib import Path

from pydantic import Field

from agentgauge.model.errors import TrialError
from agentgauge.model.evidence import Evidence
from agentgauge.model.failure import Failure
from agentgauge.model.process import Command, Role
from agentgauge.model.reason import Reason
from agentgauge.model.task import Finding, Task
from agentgauge.scoring.checks.execution import CodeCheck, WorkspacePaths, abort_reason
from agentgauge.scoring.checks.scratch import Overlay
from agentgauge.scoring.checks.selection import original
from agentgauge.support.output import one_line
from agentgauge.support.trees import files_under

_PROGRAM = Path(__file__).with_name("sandboxed") / "jest.js"
_RUNNER_CONFIG = ("package.json", "babel.config.", ".babelrc", ".browserslistrc", "browserslist")


class Jest(CodeCheck):
    path: WorkspacePaths = Field(min_length=1)
    """The test files."""
    min_tests: int = Field(default=1, ge=1)

    def problems_in(self, task: Task) -> list[str]:
        known = files_under(task.fixtures) | self.hidden_files(task)
        missing = [path for path in self.path if path not in known]
        return super().problems_in(task) or [
            f"path: {path!r} is neither in the fixtures nor in `hidden`" for path in missing
        ]

    def overlay(self, evidence: Evidence) -> Overlay:
        overlay: dict[str, Path | bytes | None] = {}
        for change in evidence.agent_changes:
            name = posixpath.basename(change.path)
            is_mock = name in ("node_modules", "__mocks__", "__snapshots__") and change.before is None
            is_test = change.path in self.path or name.endswith(".snap")
            if is_mock or is_test or name.startswith(_RUNNER_CONFIG):
                overlay[change.path] = original(change, evidence)
        return overlay | self.hidden_files(evidence.task)

    async def execute(self, evidence: Evidence, folder: Path, scratch: Path) -> Finding:
        seal = secrets.token_hex(16)
        job = {
            "seal": seal,
            "tests": self.path,
            "requires": self.requires,
            "timeoutMs": int(self.timeout_sec * 1000),
        }
        argv = ["node", "-e", _PROGRAM.read_text(encoding="utf-8")]
        try:
            finished = await evidence.box.run(
                Command(argv, Role.CHECK, folder, self.env, json.dumps(job).encode(), self.timeout_sec)
            )
        except TrialError as error:
            raise TrialError(Failure.TASK_ERROR, Reason("it needs Node.js: {error}", error=error)) from None
        if not finished.stdout.startswith("started\n"):
            cause = evidence.box.explain(finished.stderr) or one_line(finished.stderr)
            raise TrialError(Failure.TASK_ERROR, Reason("Jest could not start: {cause}", cause=cause))
        _, sealed, line = finished.stdout.rpartition(seal)
        if not sealed:
            cause = abort_reason(finished, self.timeout_sec) or Reason("ended before all tests had run")
            return Finding(
                False, Reason("the run {cause}", cause=cause), Reason("all tests pass"), finished.stderr
            )
        report = json.loads(line.partition("\n")[0])
        passed = report["passed"]
        if failures := report["failures"]:
            detail = Reason(
                "{failed} of {counted} tests fail, first {failures}",
                failed=report["failed"],
                counted=report["failed"] + passed,
                failures=one_line(failures[0]),
            )
            return Finding(False, detail, Reason("all tests pass"), "\n\n".join(failures))
        if passed < self.min_tests:
            detail = Reason(
                "{passed} tests ran, and {min_tests} must pass", passed=passed, min_tests=self.min_tests
            )
            return Finding(False, detail)
        return Finding(True, Reason("{passed} passed", passed=passed))
