"""One minimal real call to an agent, through the ordinary runner."""

import tempfile
from pathlib import Path

from agentgauge.api.diagnosis import Diagnosis
from agentgauge.api.options import RunOptions
from agentgauge.api.planning import plan_run
from agentgauge.config.project import Project
from agentgauge.model.failure import Failure
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.task import Prompt, Task
from agentgauge.model.trial import TrialRecord
from agentgauge.runner.trial import LocalExecutor
from agentgauge.support.output import one_line
from agentgauge.support.plugins import CHECKS
from agentgauge.tasks.suite import Suite

_PROMPT = "This is a connection test. Use no tools, and reply with the single word: ready"
_FIXES = {
    Failure.INFRA_ERROR: "check the key, address, model name and program that the message names",
    Failure.AGENT_ERROR: "run it by hand with the same arguments; it gets only the variables in its `env`",
    Failure.TIMEOUT: "raise timeout_sec, and check that the agent does not wait for input",
}


async def try_agent(project: Project, name: str, options: RunOptions) -> Diagnosis:
    """Nothing is stored. Raises `UsageError` where the agent is not set up."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        check = CHECKS.find("answer_contains").model_validate({"type": "answer_contains", "value": "ready"})
        task = Task("connection-test", folder, (Prompt("prompt.txt", _PROMPT),), (check,), solution=folder)
        plan = plan_run(
            project, name, options.model_copy(update={"judge": "none"}), Suite("doctor", folder, [task])
        )
        executor = LocalExecutor(plan.setup, plan.manifest.id)
        try:
            return _diagnosis(f"agent {name}", await executor.run(TrialRequest(task, 1)))
        finally:
            await executor.close()


def _diagnosis(subject: str, record: TrialRecord) -> Diagnosis:
    trial, remains = record.trial, record.remains
    if remains.fault:
        detail = f"{remains.fault}: {remains.fault_detail}"
        return Diagnosis(status="problem", subject=subject, detail=detail, fix=_FIXES.get(remains.fault, ""))
    facts = [f"answered {one_line(remains.answers[-1], 80)!r} in {trial.seconds:.1f} s"]
    if trial.usage.agent.tokens:
        facts.append(f"{trial.usage.agent.tokens:,} tokens")
    if remains.has_trace:
        return Diagnosis(status="ok", subject=subject, detail=", ".join(facts))
    fix = "have it write a trace and set trace_file, so that its actions and process can be scored"
    return Diagnosis(status="warning", subject=subject, detail=", ".join([*facts, "with no trace"]), fix=fix)
