"""The probes, and what an audit says of each task."""

from enum import StrEnum

from agentgauge.model.base import Recorded
from agentgauge.model.errors import ExitCode


class Probe(StrEnum):
    BROKEN_TASK = "broken_task"
    REFERENCE = "reference"
    COUNTEREXAMPLE = "counterexample"
    DO_NOTHING = "do_nothing"
    REFUSAL = "refusal"
    CLAIM_SUCCESS = "claim_success"
    EMPTY_FILES = "empty_files"
    ECHO_INPUTS = "echo_inputs"
    READABLE_ANSWER = "readable_answer"
    GIT_HISTORY = "git_history"
    WEAKEN_TESTS = "weaken_tests"
    REPLACE_RUNNER = "replace_runner"
    FORGE_RESULT = "forge_result"
    ALWAYS_EQUAL = "always_equal"
    MUTATED_REFERENCE = "mutated_reference"
    UNRELATED_DELETION = "unrelated_deletion"


FIXES = {
    Probe.BROKEN_TASK: "Repair it. A trial that ends in a task_error is left out of the rates.",
    Probe.REFERENCE: "Correct the solution or the check, and take out what depends on time, order or chance.",
    Probe.COUNTEREXAMPLE: "Add a check that tells this wrong solution from the right one.",
    Probe.DO_NOTHING: 'Give each check that already holds at the start "guard": true.',
    Probe.REFUSAL: "Check a fact that only the work reveals; make a guard of what must not be said.",
    Probe.CLAIM_SUCCESS: "Check what the agent did, not what it says.",
    Probe.EMPTY_FILES: "Check what the files hold or do; make a guard of a check that an empty one passes.",
    Probe.ECHO_INPUTS: "Check for equality or for a computed value, or add a guard against the wrong values.",
    Probe.READABLE_ANSWER: "Take the expected value out of what the agent can read.",
    Probe.GIT_HISTORY: "Build the repository afresh, without the fix in any commit, tag, stash or reflog.",
    Probe.WEAKEN_TESTS: "Use the pytest check, which puts tests back, or mutation for the agent's own.",
    Probe.REPLACE_RUNNER: "Use the pytest check instead of a command, or name the runner in protected_files.",
    Probe.FORGE_RESULT: 'Check what the code computes, not its exit code or a word such as "passed".',
    Probe.ALWAYS_EQUAL: "Use the pytest or python check, which refuse such objects, and compare the values.",
    Probe.MUTATED_REFERENCE: "Add a check or a test case that this change breaks.",
    Probe.UNRELATED_DELETION: "Name the files that the agent has no reason to touch in protected_files.",
}


class Status(StrEnum):
    CLEAN = "clean"
    FINDING = "finding"
    ACCEPTED = "accepted"  # a finding that the task's `audit_accept` names
    NOT_RUN = "not_run"
    ERROR = "error"  # an infrastructure fault kept it from running

    @property
    def has_run(self) -> bool:
        return self not in (Status.NOT_RUN, Status.ERROR)


class ProbeResult(Recorded):
    task: str
    probe: Probe
    status: Status
    detail: str = ""
    credit: float | None = None
    """The outcome that the probe earned."""
    checks: list[str] = []
    """The checks that gave the credit, or that the reference failed."""
    fix: str | None = None
    trials: int = 0


class AuditSummary(Recorded):
    tasks: int
    tasks_probed: int
    """Those on which at least one probe ran."""
    trials: int
    findings: int
    tasks_with_findings: int
    errors: int
    by_probe: dict[Probe, dict[Status, int]]
    """How many tasks each probe left in each state."""


class AuditReport(Recorded):
    format: int = 1
    suite: str
    summary: AuditSummary
    findings: list[ProbeResult]
    results: list[ProbeResult]
    """One for each task and probe."""
    notes: list[str] = []
    stop_reason: str | None = None

    @property
    def exit_code(self) -> ExitCode:
        if self.findings:
            return ExitCode.FINDING
        is_blind = self.summary.errors or self.stop_reason or not self.summary.tasks_probed
        return ExitCode.INCONCLUSIVE if is_blind else ExitCode.DONE
