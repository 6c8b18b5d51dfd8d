"""The process dimension: a judge's grade of the trace."""

from agentgauge.model.evidence import Evaluator, Evidence
from agentgauge.model.score import Dimension


class ProcessEvaluator(Evaluator):
    dimension = "process"

    async def evaluate(self, evidence: Evidence) -> Dimension:
        if evidence.judge is None:
            return Dimension(reason="no_judge")
        if not evidence.task.grade_process:
            return Dimension(reason="rubric_off")
        if not evidence.remains.has_trace:
            return Dimension(reason="no_trace")
        return await evidence.judge.grade_process(evidence)
