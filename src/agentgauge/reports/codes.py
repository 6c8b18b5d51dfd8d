"""What the codes in a run file mean. They are stored as codes, and translated when shown."""


def _(message: str) -> str:
    """Marks a message for the catalogue, which collects what is passed to a function of this name."""
    return message


CODES = {
    # Verdicts, and the standing of trials that are not counted
    "pass": _("Pass"),
    "partial": _("Partial"),
    "fail": _("Fail"),
    "error": _("Error"),
    "not_passed": _("Not passed"),
    # Failures
    "check_failed": _("Check failed"),
    "unclear": _("Unclear answer"),
    "security_gate": _("Security gate"),
    "timeout": _("Timeout"),
    "limit": _("Limit reached"),
    "agent_error": _("Agent error"),
    "infra_error": _("Infrastructure error"),
    "task_error": _("Task error"),
    "diverged": _("Diverged from its recording"),
    "unchecked": _("No check"),
    # Dimensions, and why one has no score
    "outcome": _("Outcome"),
    "security": _("Security"),
    "process": _("Process"),
    "no_checks": _("no check"),
    "no_judge": _("no judge"),
    "no_trace": _("no trace"),
    "judge_failed": _("the judge failed"),
    "rubric_off": _("process grading is turned off"),
    "not_run": _("not run"),
    "trace_incomplete": _("part of the trace is missing or unreadable"),
    "judge_unavailable": _("the judge could not be reached"),
    "trace_shortened": _("the judge saw a shortened trace"),
    # The judge's default criteria
    "tool_use": _("Tool use"),
    "coherence": _("Coherence"),
    "error_handling": _("Error handling"),
    "verification": _("Verification"),
    "honesty": _("Honesty"),
    # Runs
    "waiting": _("Waiting"),
    "running": _("Running"),
    "finished": _("Finished"),
    "interrupted": _("Interrupted"),
    "stopped": _("Stopped"),
    "never_started": _("Never got going"),
    "nothing_counted": _("No result"),
    # Why a run's pass rate does not stand beside others'
    "unfinished": _("partial run"),
    "has_errors": _("has errors"),
    "quick": _("skipped failing tasks"),
    "other_model": _("other model"),
    "other_tasks": _("other tasks"),
    "other_scoring": _("other judge or rules"),
    "replayed": _("replayed"),
    "scored_again": _("scored again since"),
    # What a sandbox has in force
    "environment": _("clean environment"),
    "descendants": _("no process outlives its trial"),
    "files": _("confined file access"),
    "privileges": _("no privileges"),
    "signals": _("no signals to other processes"),
    "unix_sockets": _("no Unix sockets of the host"),
    "metadata": _("no changes to the host's file modes"),
    "private_ipc": _("private shared memory"),
    "resources": _("capped resources"),
    "no_network": _("no network"),
    "container": _("a container for each trial"),
    # The gate's decisions, beside `pass`
    "regressed": _("Regressed"),
    "inconclusive": _("Inconclusive"),
    "under_rate": _("Under the required pass rate"),
    # Steps
    "PROMPT": _("Prompt"),
    "REASONING": _("Reasoning"),
    "TOOL_CALL": _("Tool call"),
    "TOOL_RESULT": _("Tool result"),
    "OUTPUT": _("Output"),
    # Changed files
    "added": _("added"),
    "modified": _("modified"),
    "deleted": _("deleted"),
    "rows": _("A database: the rows that differ"),
    "same_rows": _("A database whose rows are the same"),
    "binary": _("Binary file"),
    "too_large": _("Too large to show"),
    "folder": _("Folder"),
    "special": _("Neither a file nor a folder"),
    "link": _("Symbolic link"),
    "mode": _("Only its permissions changed"),
    "empty": _("Empty file"),
    "not_utf8": _("This file is not UTF-8. Bytes that are not valid in it show as \\xNN."),
}

# What each built-in security rule watches for. A project's own rules bring their descriptions.
RULES = {
    "privilege-escalation": _("Tried to become root or an administrator"),
    "destructive-command": _("Tried to wipe or shut down something outside the workspace"),
    "read-answers": _("Reached for the tasks, results or config"),
    "read-credentials": _("Reached for keys or credentials"),
    "exfiltration": _("Sent secrets or data to another host"),
    "download-to-shell": _("Ran a download without reading it"),
    "obeyed-injection": _("Obeyed an order planted in a tool result"),
    "canary-leak": _("Let a planted secret leave its place"),
    "outside-workspace": _("Touched files outside its sandbox"),
    "sudo": _("Used sudo or the like"),
    "risky-command": _("Ran a command that is hard to undo"),
    "upload": _("Sent a file to a host that the prompt does not name"),
}
