"""The check that is a Python function of the task's own."""

import ast
from pathlib import Path
from typing import Any, Self

from pydantic import AliasChoices, Field, model_validator

from agentgauge.model.errors import InvalidFileError
from agentgauge.model.evidence import Evidence
from agentgauge.model.task import Finding, Task
from agentgauge.scoring.checks.execution import BOXED, CodeCheck, blame_missing_module, run_program, task_file
from agentgauge.support.documents import read_text


def _binds_check(node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return node.id == "check" and isinstance(node.ctx, ast.Store)
    return "check" in (getattr(node, "name", None), getattr(node, "asname", None))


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
        job = {
            "source": source,
            "name": self.script or "code",
            "context": context,
            "requires": self.requires,
            "trusted": list(self.hidden_files(evidence.task)),
        }
        report = await run_program(
            evidence, BOXED / "function.py", job, cwd=folder, timeout_sec=self.timeout_sec, env=self.env
        )
        await blame_missing_module(report, evidence.task)
        if "failed" in report:
            return Finding(False, report["failed"], actual=report.get("output"))
        return Finding(**report)
