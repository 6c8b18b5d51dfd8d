"""Shared code of the test-running checks: scoring by the names of the tests that must pass."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from pydantic import model_validator

from agentgauge.model.base import TextList
from agentgauge.model.evidence import Evidence
from agentgauge.model.reason import Reason
from agentgauge.model.task import Finding
from agentgauge.scoring.checks.execution import CodeCheck
from agentgauge.support.output import listed, one_line

_SHOWN_FAILURES = 10
_RERUNS = 2
_MAX_FLAKY_TESTS = 10


@dataclass(frozen=True)
class RunOfTests:
    """The result of each test. A test in neither collection did not run."""

    passed: frozenset[str] = frozenset()
    failures: Mapping[str, str] = field(default_factory=dict)  # also of files that could not be loaded
    void: str | None = None  # why the whole run is invalid, whatever passed
    output: str | None = None

    def cause(self, test: str) -> str:
        return self.failures.get(test) or self.failures.get(test.partition("::")[0]) or "it did not run"


@dataclass(frozen=True, slots=True)
class _GuardsFailed(Finding):
    """The work is done, but these tests of `must_still_pass` failed."""

    tests: frozenset[str] = frozenset()


class NamedTests(CodeCheck):
    must_pass: TextList = []
    """The tests that earn the credit. With it, tests that are not named do not count."""
    must_still_pass: TextList = []
    """Tests that passed at the start. If one no longer does, the check earns nothing."""
    partial: bool = False

    @model_validator(mode="after")
    def _something_earns_credit(self) -> Self:
        if self.must_still_pass and not self.must_pass:
            raise ValueError("`must_still_pass` needs `must_pass`")
        return self

    @property
    def named(self) -> list[str]:
        return [*self.must_pass, *self.must_still_pass]

    @property
    def by_name(self) -> bool:
        return bool(self.must_pass)

    async def verify(self, evidence: Evidence) -> Finding:
        """Real suites have flaky tests, so a `must_still_pass` test fails only if it fails in every rerun."""
        finding = await super().verify(evidence)
        if not isinstance(finding, _GuardsFailed) or len(broken := finding.tests) > _MAX_FLAKY_TESTS:
            return finding
        for _ in range(_RERUNS):
            again = await super().verify(evidence)
            if not (again.passed or isinstance(again, _GuardsFailed)):
                break
            if not (broken := broken & getattr(again, "tests", frozenset())):
                flaky = listed(sorted(finding.tests))
                return Finding(
                    True,
                    Reason(
                        "{passed} passed, {tests} only in another run", passed=len(self.named), tests=flaky
                    ),
                )
        return finding

    def assess(self, run: RunOfTests) -> Finding:
        if run.void:
            return Finding(False, run.void, "all tests pass", run.output)
        unmet, broken = (
            [name for name in names if name not in run.passed]
            for names in (self.must_pass, self.must_still_pass)
        )
        if not (unmet or broken):
            return Finding(True, Reason("{passed} passed", passed=len(self.named)))
        causes = [f"{name}: {run.cause(name)}" for name in (unmet + broken)[:_SHOWN_FAILURES]]
        first, actual = one_line(causes[0], 300), "\n".join([*causes, run.output or ""]).rstrip()
        if not unmet:
            detail = Reason(
                "{count} of the tests that passed before now fail, first {first}",
                count=len(broken),
                first=first,
            )
            return _GuardsFailed(False, detail, "all tests pass", actual, tests=frozenset(broken))
        total = len(self.must_pass)
        detail = Reason(
            "{failed} of {counted} tests fail, first {failures}",
            failed=len(unmet),
            counted=total,
            failures=first,
        )
        credit = 1 - len(unmet) / total if self.partial and not broken else None
        return Finding(False, detail, "all tests pass", actual, credit=credit)
