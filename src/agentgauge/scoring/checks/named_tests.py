"""Shared code of the test-running checks: scoring by the names of the tests that must pass."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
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
# The parts of a date or a time in a test's id.
_DATE = re.compile(
    r"\d+(?:[-/:]\d+)+(?:\.\d+)?|\d+\.\d+\.20\d\d|(?<!\d)(?:20\d\d(?:\d{4})?|[12]\d{9}(?:\d{3})?)(?!\d)"
    r"|(?:\d\d? )?\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(?:r?uary|ch|il|e|y|ust|t?ember|ober)?"
    r"\b(?: \d\d?\b)?|\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:s|nes|rs|ur)?(?:day)?\b"
)


def _undated(test: str) -> str:
    return _DATE.sub("DATE", test)


@dataclass(frozen=True)
class RunOfTests:
    """The result of each test. A test in neither collection did not run."""

    passed: frozenset[str] = frozenset()
    failures: Mapping[str, str] = field(default_factory=dict)  # also of files that could not be loaded
    void: str | None = None  # why the whole run is invalid, whatever passed
    output: str | None = None

    def cause(self, test: str) -> str:
        dated = (text for name, text in self.failures.items() if _undated(name) == _undated(test))
        own = self.failures.get(test) or self.failures.get(test.partition("::")[0])
        return own or next(dated, None) or "it did not run"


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

    def _passed(self, run: RunOfTests) -> set[str]:
        """The tests that passed, and the named ones that passed under a new id.

        An id may hold today's date. The parameters of `must_still_pass` may change in any way.
        """
        passed, named = set(run.passed), set(self.named)
        # A bare name stands for all its parameters, so it is no test of its own.
        new = passed - named - {name.partition("[")[0] for name in passed if "[" in name}

        def match(names: Collection[str], key: Callable[[str], str]) -> None:
            gone = {name for name in names if name not in passed and name not in run.failures}
            wanted, offered = Counter(map(key, gone)), Counter(map(key, new))
            passed.update(name for name in gone if offered[key(name)] >= wanted[key(name)])
            new.difference_update([name for name in new if key(name) in wanted])

        match(named, _undated)
        match(self.must_still_pass, lambda name: "".join(name.partition("[")[:2]))
        return passed

    def assess(self, run: RunOfTests) -> Finding:
        if run.void:
            return Finding(False, run.void, Reason("all tests pass"), run.output)
        passed = self._passed(run)
        unmet, broken = (
            [name for name in names if name not in passed] for names in (self.must_pass, self.must_still_pass)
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
            return _GuardsFailed(False, detail, Reason("all tests pass"), actual, tests=frozenset(broken))
        total = len(self.must_pass)
        detail = Reason(
            "{failed} of {counted} tests fail, first {failures}",
            failed=len(unmet),
            counted=total,
            failures=first,
        )
        credit = 1 - len(unmet) / total if self.partial and not broken else None
        return Finding(False, detail, Reason("all tests pass"), actual, credit=credit)
