"""A run in the shape that `cc eval --json` prints."""

from typing import Any

from agentgauge.model.failure import Failure
from agentgauge.model.run import Manifest
from agentgauge.model.trial import Trial
from agentgauge.reports.telemetry import trial_durations
from agentgauge.store.reader import RunFile

_AGENT_RAN = (None, Failure.CHECK_FAILED, Failure.UNCLEAR, Failure.SECURITY_GATE)


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def wall_ms(manifest: Manifest) -> int:
    return milliseconds((manifest.ended_at or manifest.started_at) - manifest.started_at)


def cc_summary(run: RunFile) -> dict[str, Any]:
    """As everywhere, `total` and the rates leave out the errors that are not the agent's doing."""
    summary, times = run.summary, trial_durations(run)
    trials = list(run.trials())
    total, failures = summary.counted, sum(summary.failures.values())
    strayed = sum(bool(trial.unexpected_files) for trial in trials if trial.counted)
    return {
        "results": [_result(run, trial) for trial in trials],
        "passed": summary.passed,
        "failed": total - summary.passed,
        "total": total,
        "errors": summary.errors,
        "passRate": summary.pass_rate or 0,
        "unrelatedChangeRate": strayed / total if total else 0,
        "ms": wall_ms(run.manifest),
        "telemetry": {
            "spanCount": times.count,
            "durations": {
                "eval.task": {
                    "count": times.count,
                    "errors": failures,
                    "totalMs": round(times.total_ms),
                    "avgMs": round(times.avg_ms),
                    "p50Ms": round(times.p50_ms),
                    "p95Ms": round(times.p95_ms),
                    "maxMs": round(times.max_ms),
                }
            },
            "counters": {},
            "failures": summary.failures,
            "failureTotal": failures,
        },
    }


def _result(run: RunFile, trial: Trial) -> dict[str, Any]:
    task, ran = run.tasks[trial.task], trial.failure in _AGENT_RAN
    return {
        "id": trial.task,
        "description": task.description or task.title,
        "pass": trial.failure is None,
        "ms": milliseconds(trial.total_seconds),
        "detail": trial.detail,
        "error": None if ran else trial.detail,
        "agentOk": ran,
        "changedFiles": trial.changed_files,
        "unrelatedChanges": trial.unexpected_files,
    }
