"""What the checks that run a project's tests share: the tests that must pass, by name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from pydantic import model_validator

from agentgauge.model.base import TextList, Written
from agentgauge.model.reason import Reason
from agentgauge.model.task import Finding
from agentgauge.support.output import one_line

_SHOWN_FAILURES = 10


@dataclass(frozen=True)
class RunOfTests:
    """What became of each test. One that is in neither collection did not run."""

    passed: frozenset[str] = frozenset()
    failures: Mapping[str, str] = field(default_factory=dict)  # also of files that could not be loaded
    void: str | None = None  # why the run earns nothing, whatever passed
    output: str | None = None

    def cause(self, test: str) -> str:
        return self.failures.get(test) or self.failures.get(test.partition("::")[0]) or "it did not run"


class NamedTests(Written):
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

    def assess(self, run: RunOfTests) -> Finding:
        if run.void:
            return Finding(False, run.void, "all tests pass", run.output)
        unmet, broken = (
            [name for name in names if name not in run.passed]
            for names in (self.must_pass, self.must_still_pass)
        )
        if not (unmet or broken):
            return Finding(True, Reason("{count} passed", count=len(self.named)))
        causes = [f"{name}: {run.cause(name)}" for name in (unmet + broken)[:_SHOWN_FAILURES]]
        first = one_line(causes[0], 300)
        if unmet:
            detail = Reason(
                "{count} of {total} tests fail, first {first}",
                count=len(unmet),
                total=len(self.must_pass),
                first=first,
            )
        else:
            detail = Reason(
                "{count} of the tests that passed before now fail, first {first}",
                count=len(broken),
                first=first,
            )
        credit = 1 - len(unmet) / len(self.must_pass) if self.partial and not broken else None
        return Finding(
            False, detail, "all tests pass", "\n".join([*causes, run.output or ""]).rstrip(), credit=credit
        )
