"""Evidence in; outcome, security and process out."""

BUILT_IN = {
    "checks": "agentgauge.scoring.outcome:Outcome",
    "rules": "agentgauge.security.evaluator:Security",
    "judge": "agentgauge.scoring.process:ProcessEvaluator",
}
