"""A placeholder for checks that are still to be written."""

from agentgauge.model.errors import TrialError
from agentgauge.model.evidence import Evidence
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.task import Check, Finding


class Todo(Check):
    """The agent plays the task, so that its trace can be read, but the trial is not scored."""

    reads_workspace = False

    async def verify(self, evidence: Evidence) -> Finding:
        path = evidence.task.folder / "ground_truth.json"
        raise TrialError(
            Failure.TASK_ERROR, Reason("the checks in {path} are still to be written", path=path)
        )
