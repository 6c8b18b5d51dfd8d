"""The checks of `doctor --agent`: what the agent can read, and one real call to it."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from agentgauge.cli.diagnosis import Diagnosis, ok, problem, warning
from agentgauge.config.project import Project
from agentgauge.connectors.served import GATEWAY_ADVICE
from agentgauge.model.connector import Connector
from agentgauge.model.failure import Failure
from agentgauge.model.options import RunOptions
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.task import Prompt, Task
from agentgauge.model.trial import TrialRecord
from agentgauge.planning.plan import open_suite, plan_run
from agentgauge.planning.setup import build_setup, open_connector
from agentgauge.planning.versions import agent_version
from agentgauge.sandbox.grants import hidden_files
from agentgauge.support.output import listed, one_line, quantity
from agentgauge.support.plugins import CHECKS
from agentgauge.support.temporary import TemporaryFolder
from agentgauge.tasks.suite import Suite
from agentgauge.trial.executor import LocalExecutor

_MOST_LISTED = 50
_PROMPT = "This is a connection test. Use no tools, and reply with the single word: ready"
_FIXES = {
    Failure.INFRA_ERROR: "check the key, address, model name and program that the message names",
    Failure.AGENT_ERROR: "run it by hand with the same arguments; it gets only the variables in its `env`",
    Failure.TIMEOUT: "raise timeout_sec, and check that the agent does not wait for input",
}


def agent_files(project: Project, name: str, options: RunOptions) -> Diagnosis:
    """The agent's version, the files of its own that it can read, and what is hidden among them."""
    configured, options = project.agent(name), options.model_copy(update={"judge": "none"})
    connector = open_connector(project, name, configured, options)
    setup = build_setup(project, configured, options, open_suite(project), connector)
    sandbox = setup.sandbox
    lines = [f"version: {agent_version(setup).digest or 'unknown, until its entry has `version`'}"]
    if (own := sandbox.own_files) and own.roots:
        lines.append(f"can read {quantity(len(own.digests), 'file')}: {_grouped(own.digests, project.root)}")
        hidden = defaultdict(list)
        for path, reason in hidden_files(sandbox).items():
            hidden[reason].append(path)
        verb = "hidden" if sandbox.kind != "none" else "readable, but hidden in a sandbox"
        for reason, paths in hidden.items():
            lines.append(f"{verb} ({reason}): {listed(paths, _MOST_LISTED, str)}")
        if own.hidden:
            lines.append("Name a file under `confinement.read` if it was hidden by mistake.")
    return ok(f"files of {name}", "\n".join(lines))


def _grouped(paths: Iterable[str], root: Path) -> str:
    """The files by name, or counted by their top folder where they are many."""
    names = sorted(path.removeprefix(f"{root}/") for path in paths)
    if len(names) > _MOST_LISTED:
        tops = Counter(
            os.path.dirname(name) + "/" if name[0] == "/" else "".join(name.partition("/")[:2])
            for name in names
        )
        names = [f"{top} ({count:,})" if top.endswith("/") else top for top, count in tops.items()]
    return listed(names, _MOST_LISTED, str)


async def try_agent(project: Project, name: str, options: RunOptions) -> Diagnosis:
    """Give the agent one tiny task, and store nothing. Raises `UsageError` where the agent is not set up."""
    with TemporaryFolder() as temporary:
        folder = temporary.path
        check = CHECKS.find("answer_contains").model_validate({"type": "answer_contains", "value": "ready"})
        task = Task("connection-test", folder, (Prompt("prompt.txt", _PROMPT),), (check,), solution=folder)
        plan = plan_run(
            project, name, options.model_copy(update={"judge": "none"}), Suite("doctor", folder, [task])
        )
        executor = LocalExecutor(plan.setup, plan.manifest.id)
        try:
            first = await executor.run(TrialRequest(task, 1))
            # A server's second trial shows whether it remembers the first, or is still at work on it.
            again = first.trial.server and not first.remains.fault
            last = await executor.run(TrialRequest(task, 2)) if again else first
            if again and last.trial.notes:
                cause, _, fix = last.trial.notes[0].partition("; ")
                return warning(f"agent {name}", cause, fix)
            return _outcome(f"agent {name}", last if last.remains.fault else first, executor.connector)
        finally:
            await executor.close()


def _outcome(subject: str, record: TrialRecord, connector: Connector) -> Diagnosis:
    trial, remains = record.trial, record.remains
    if remains.fault:
        detail = f"{remains.fault}: {remains.fault_detail}"
        is_start = trial.server and not remains.answers  # its message has the next step
        return problem(subject, detail, "" if is_start else _FIXES.get(remains.fault, ""))
    facts = [f"answered {one_line(remains.answers[-1], 80)!r} in {trial.seconds:.1f} s"]
    if trial.usage.agent.tokens:
        facts.append(f"{trial.usage.agent.tokens:,} tokens")
    if trial.server:
        facts.append(f"its server started in {trial.server.start_seconds:.1f} s")
        if tokens := trial.server.usage.tokens:
            facts[-1] += f" with {tokens:,} tokens"
    if remains.model_requests == 0:
        detail = ", ".join([*facts, "and never used the gateway"])
        if connector.is_remote:
            return problem(subject, detail, GATEWAY_ADVICE)
        fix = "have it read its provider's address and key from the usual variables, such as OPENAI_BASE_URL"
        return warning(subject, detail, fix)
    if remains.has_trace:
        return ok(subject, ", ".join(facts))
    fix = "add `gateway: openai` or a trace_file, so that its actions and process can be scored"
    return warning(subject, ", ".join([*facts, "with no trace"]), fix)
