"""Distinguishes a Harbor task that failed without a network from one that the agent failed.

Terminal-Bench's tests download their own tools, and write a reward of 0 when they cannot.
"""

import re
from pathlib import Path

from agentgauge.model.errors import TrialError
from agentgauge.model.evidence import Evidence
from agentgauge.model.failure import Failure
from agentgauge.model.process import Finished
from agentgauge.model.reason import Reason
from agentgauge.model.trace import StepKind
from agentgauge.sandbox.container.network import is_cut_off

_ORIGIN = re.compile(r"(https?://(?!127\.|0\.0\.0\.0)([\w-]+(?:\.[\w-]+)+)(?::\d+)?)")
_INSTALLS = re.compile(
    r"\b(?:apt(?:-get)?|apk|dnf|yum|pip3?|uv|npm|conda|gem|cargo) +(?:-\S+ +)*(?:install|update|add)\b"
    r"(?!.*--(?:no-index|offline))|\buvx\b"
)
_DOWNLOADS = re.compile(r"\b(?:curl|wget|git clone|urlopen|urlretrieve)\b")


def _commands(*scripts: Path) -> list[str]:
    texts = (script.read_text(errors="replace") for script in scripts if script.is_file())
    lines = (line for text in texts for line in text.replace("\\\n", " ").splitlines())
    return [line for line in lines if not line.lstrip().startswith("#")]


async def require_network(evidence: Evidence, tests: Finished) -> None:
    """Raises where the network failed the task. The agent's own output is never enough proof."""
    task, box = evidence.task, evidence.box
    if not (task.machine and task.machine.network):
        return
    commands = _commands(task.folder / "tests/test.sh", task.folder / "solution/solve.sh")
    origins = dict(found for line in commands if _DOWNLOADS.search(line) for found in _ORIGIN.findall(line))
    is_needed = bool(origins) or any(map(_INSTALLS.search, commands))
    results = (step.content for step in evidence.steps if step.kind is StepKind.TOOL_RESULT)
    outputs = [tests.stdout, *([*results, evidence.remains.stderr] if is_needed else ())]
    complaints = [line for text in outputs for line in str(text).splitlines() if is_cut_off(line)]
    if box.offline:
        if is_needed or complaints:
            message = Reason("the task needs the network, which `confinement.network` switches off")
            raise TrialError(Failure.INFRA_ERROR, message)
    elif complaints or (is_needed and tests.timed_out):
        named = [url for url, host in origins.items() if not complaints or host in " ".join(complaints)]
        if cause := await box.why_unreachable(named[:3]):
            message = Reason("the task needs the network, which its container lacks: {cause}", cause=cause)
            raise TrialError(Failure.INFRA_ERROR, message)
