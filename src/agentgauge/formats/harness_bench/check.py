"""The check of a Harness-Bench task: its own `score_workspace`, confined."""

import asyncio
import re
import shutil
from pathlib import Path
from typing import Any

from agentgauge.model.errors import RaisedOnOutput, TrialError
from agentgauge.model.evidence import Evidence
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.task import Check, Finding, Task
from agentgauge.scoring.checks.execution import run_program
from agentgauge.scoring.checks.scratch import scratch_folder
from agentgauge.scoring.crashes import Crash, blame
from agentgauge.support.documents import read_text
from agentgauge.support.output import one_line
from agentgauge.support.trees import files_under

TIMEOUT_SEC = 300

_PROGRAM = f"{__package__}.boxed_oracle"
_TRUTH = "ground_truth.json"
_GRADING_NOTES = ("llm_rubric.py", "verify_oracle.py")
_REQUIREMENTS = re.compile(r"(?:^|/)(?:requirements[^/]*\.txt|pyproject\.toml)$")


class Oracle(Check):
    script: str
    hooks: str

    async def verify(self, evidence: Evidence) -> Finding:
        async with scratch_folder(evidence.box) as scratch:
            job = await asyncio.to_thread(self._job, evidence, scratch / evidence.task.folder.name)
            report = await run_program(
                evidence, _PROGRAM, job, cwd=evidence.workspace, timeout_sec=TIMEOUT_SEC
            )
        if "mtime" in job["source"]:
            evidence.remains.gaps.append(
                "the oracle reads the times of files, which a run file does not keep"
            )
        if "crash" in report:
            crash = Crash(*report["crash"])
            raise blame(crash, job["source"], evidence.task, crash.located(self.script))
        return Finding(False, report["failed"]) if "failed" in report else _finding(report)

    def _job(self, evidence: Evidence, copy: Path) -> dict[str, Any]:
        """An oracle runs the agent's code, so the copy of the task that it works from holds no answers."""
        task = evidence.task
        source = read_text(task.folder / self.script)
        shutil.copytree(task.folder, copy, ignore=shutil.ignore_patterns("__pycache__"))
        for folder in (copy, *filter(Path.is_dir, copy.rglob("*"))):
            folder.chmod(0o755)  # the checkout may be read-only
        unused = [name for name in (self.hooks, *_GRADING_NOTES) if Path(name).stem not in source]
        for name in (self.script, _TRUTH, *unused):
            if (copy / name).is_file():
                (copy / name).unlink()
                (copy / name).write_text("withheld from the code under test\n")
        truth = task.folder / _TRUTH
        return {
            "source": source,
            "script": str(copy / self.script),
            "truth": read_text(truth) if truth.is_file() else None,
            "truth_path": str(copy / _TRUTH),
            "requirements": _requirements(task),
        }


def _requirements(task: Task) -> str:
    """What the project in the fixtures declares that it needs."""
    files = (file for path, file in files_under(task.fixtures).items() if _REQUIREMENTS.search(path))
    return " ".join(["pytest", *(file.read_text(errors="replace") for file in files)]).lower()


def _finding(report: dict[str, Any]) -> Finding:
    result = report["result"] if isinstance(report["result"], dict) else {}
    given = result.get("outcome_score", result.get("score"))
    # Weights that were rounded one by one may add up to a little over 1.
    if not isinstance(given, int | float) or not 0 <= given <= 1.01:
        message = Reason(
            "score_workspace must return an `outcome_score` from 0 to 1, not {given}", given=repr(given)
        )
        # An oracle that gives up on wrong output may return an error in place of a score.
        raise RaisedOnOutput(message) if given is None else TrialError(Failure.TASK_ERROR, message)
    score = min(1.0, round(float(given), 9))
    parts = result.get("checks") if isinstance(result.get("checks"), list) else []
    failed = [part for part in parts or () if isinstance(part, dict) and not part.get("pass", True)]
    causes = [str(result["error"])] if result.get("error") else [str(part.get("id")) for part in failed]
    lines = [
        one_line(f"{part.get('id')}: {part.get('label') or ''} {part.get('detail') or ''}", 400)
        for part in failed
    ]
    return Finding(
        passed=score == 1,
        credit=score,
        detail=Reason("it gave {score}", score=f"{score:g}")
        + (Reason("; failed: {parts}", parts=", ".join(causes)) if causes else ""),
        actual="\n".join(lines) or None,
    )
