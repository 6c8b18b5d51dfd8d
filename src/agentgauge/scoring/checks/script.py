"""The check that is a Python function of the task's own."""

import ast
from pathlib import Path
from typing import Any, Self

from pydantic import AliasChoices, Field, model_validator

from agentgauge.model.errors import InvalidFileError, RaisedOnOutput, TrialError
from agentgauge.model.evidence import Evidence
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.task import Finding, Task
from agentgauge.scoring.checks.execution import (
    SANDBOXED,
    CodeCheck,
    blame_missing_module,
    run_program,
    task_file,
)
from agentgauge.scoring.crashes import Crash, blame
from agentgauge.support.documents import read_text
from agentgauge.support.states import applied

_LOOKUPS = ("get", "search", "match", "fullmatch")


def _binds_check(node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return node.id == "check" and isinstance(node.ctx, ast.Store)
    return "check" in (getattr(node, "name", None), getattr(node, "asname", None))


def _returned(source: str) -> list[ast.expr | None]:
    """What each `return` of `check` gives."""
    functions = [node for node in ast.parse(source).body if getattr(node, "name", None) == "check"]
    return [
        node.value for function in functions for node in ast.walk(function) if isinstance(node, ast.Return)
    ]


def _is_lookup(node: ast.expr | None) -> bool:
    """Whether it gives None for "not found", as `re.search(...)` and `report.get(...)` do."""
    if isinstance(node, ast.BoolOp):
        return any(map(_is_lookup, node.values))
    return isinstance(node, ast.Call) and getattr(node.func, "attr", None) in _LOOKUPS


def _missing_evidence(read: list[str], evidence: Evidence) -> str | None:
    """What is incomplete in the fields of `ctx` that the check has read."""
    if ("answer" in read and evidence.answer_is_cut()) or (
        "answers" in read and evidence.remains.cut_answers
    ):
        return Reason("the answer was too long to keep whole")
    return evidence.trace_gap(arguments=True) if "steps" in read else None


class PythonScript(CodeCheck):
    script: str | None = Field(default=None, validation_alias=AliasChoices("script", "path"))
    """A file in the task's folder that defines `check(ctx)`."""
    code: str | None = None
    """The same, written in place."""
    value: Any = None
    """Handed over as `ctx.value`."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.script is None) == (self.code is None):
            raise ValueError("needs either `script` or `code`")
        return self

    def source(self, task: Task) -> str:
        return read_text(task.folder / self.script) if self.script else self.code or ""

    def problems_in(self, task: Task) -> list[str]:
        if self.script is not None and not task_file(task, self.script):
            return [f"script: {self.script!r} is not in the task's folder"]
        name = self.script or "code"
        try:
            tree = ast.parse(self.source(task))
        except InvalidFileError as error:
            return [str(error)]
        except (SyntaxError, ValueError) as error:
            return [f"{name} is not valid Python: {error}".replace("<unknown>, ", "")]
        if not any(map(_binds_check, ast.walk(tree))):
            return [f"{name} does not define check(ctx)"]
        return super().problems_in(task)

    async def execute(self, evidence: Evidence, folder: Path, scratch: Path) -> Finding:
        source = self.source(evidence.task)
        context = {
            "answer": evidence.answer(),
            "answers": evidence.remains.answers,
            "steps": [step.model_dump(mode="json") for step in evidence.steps],
            "changed_files": [change.path for change in evidence.agent_changes],
            "variables": evidence.remains.variables,
            "value": self.value,
        }
        # Only on demand, since a state may be megabytes.
        if evidence.states and (changes := evidence.remains.state_changes) is not None and "state" in source:
            context["state"] = applied(await evidence.states.first_state(), changes)
        job = {
            "source": source,
            "name": self.script or "code",
            "context": context,
            "requires": self.requires,
            "trusted": list(self.hidden_files(evidence.task)),
        }
        report = await run_program(
            evidence, f"{SANDBOXED}.function", job, cwd=folder, timeout_sec=self.timeout_sec, env=self.env
        )
        await blame_missing_module(report.get("missing_module"), evidence.task)
        if "failed" in report:
            return Finding(False, report["failed"], actual=report.get("output"))
        if "crash" in report:
            crash = Crash(*report["crash"])
            raise blame(crash, source, evidence.task, crash.located(self.script or "code"))
        if "unusable" in report:
            returned = _returned(source)
            if len(returned) == 1 and isinstance(returned[0], ast.Constant):
                raise TrialError(Failure.TASK_ERROR, report["unusable"])
            raise RaisedOnOutput(report["unusable"])
        if report["returned_none"] and any(map(_is_lookup, _returned(source))):
            return Finding(False, Reason("check(ctx) returned None from a look-up that found nothing"))
        passed = report["finding"]["passed"]
        finding = Finding(
            **{"detail": "" if passed else Reason("check(ctx) did not pass")} | report["finding"]
        )
        if (finding.passed or finding.credit) and (gap := _missing_evidence(report["read"], evidence)):
            return Finding(False, Reason("{gap}, so the check cannot pass", gap=gap))
        return finding
