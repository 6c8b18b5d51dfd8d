"""The kinds of failure, and the table of which are retried and which are counted."""

from enum import StrEnum
from typing import NamedTuple


class Failure(StrEnum):
    CHECK_FAILED = "check_failed"
    UNCLEAR = "unclear"  # only a judge or a person can tell whether the answer is right
    SECURITY_GATE = "security_gate"
    TIMEOUT = "timeout"
    LIMIT = "limit"
    AGENT_ERROR = "agent_error"
    INFRA_ERROR = "infra_error"
    TASK_ERROR = "task_error"
    DIVERGED = "diverged"  # from its recording, under `--offline`
    UNCHECKED = "unchecked"  # a recorded conversation for which no check was given


class Policy(NamedTuple):
    retried: bool
    counted: bool  # the agent's doing, so part of rates, means and regression evidence


# A second chance for the agent would inflate its score, so only infrastructure faults are retried.
POLICY: dict[Failure | None, Policy] = {
    None: Policy(retried=False, counted=True),
    Failure.CHECK_FAILED: Policy(retried=False, counted=True),
    Failure.UNCLEAR: Policy(retried=False, counted=True),
    Failure.SECURITY_GATE: Policy(retried=False, counted=True),
    Failure.TIMEOUT: Policy(retried=False, counted=True),
    Failure.LIMIT: Policy(retried=False, counted=True),
    Failure.AGENT_ERROR: Policy(retried=False, counted=True),
    Failure.INFRA_ERROR: Policy(retried=True, counted=False),
    Failure.TASK_ERROR: Policy(retried=False, counted=False),
    Failure.DIVERGED: Policy(retried=False, counted=False),
    Failure.UNCHECKED: Policy(retried=False, counted=False),
}
