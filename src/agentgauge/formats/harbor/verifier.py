"""The check of a Harbor task: its own `tests/test.sh`, which writes a reward."""

import asyncio
import json
import re
from pathlib import Path

from agentgauge.formats.harbor.network import require_network
from agentgauge.model.base import Seconds
from agentgauge.model.errors import RaisedOnOutput, TrialError
from agentgauge.model.evidence import Evidence
from agentgauge.model.failure import Failure
from agentgauge.model.process import Command, Finished, Role
from agentgauge.model.reason import Reason
from agentgauge.model.task import Check, Finding
from agentgauge.support.output import one_line
from agentgauge.support.trees import files_under

_IN_LOGS = "cd /logs/verifier 2>/dev/null"
# The agent may have written a reward itself, or removed the folder.
_CLEAR = f"mkdir -p /logs/verifier && {_IN_LOGS} && rm -rf reward.json reward.txt"
_RUN = 'command -v bash >/dev/null && exec bash -c "$1" 2>&1; exec sh -c "$1" 2>&1'
_READ = (
    f"{_IN_LOGS} && for name in reward.json reward.txt; do [ -f $name ] && echo $name && exec cat $name; done"
)


def parse_reward(name: str, text: str) -> float:
    """Raises `ValueError` unless the file gives one number from 0 to 1."""
    value = json.loads(text) if name == "reward.json" else float(text)
    if isinstance(value, dict):
        if "reward" not in value and len(value) != 1:
            raise ValueError(f"it has the keys {list(value)}, and none is `reward`")
        value = value["reward"] if "reward" in value else next(iter(value.values()))
    if not isinstance(value, int | float) or not 0 <= value <= 1:
        raise ValueError(f"{value!r} is not a number from 0 to 1")
    return float(value)


def _may_write_reward(tests: Path) -> bool:
    texts = (file.read_bytes() for file in files_under(tests).values() if file.is_file())
    return any(re.search(rb"/logs/verifier|reward\.(?:txt|json)", text) for text in texts)


class HarborVerifier(Check):
    timeout_sec: Seconds = 600
    env: dict[str, str] = {}

    async def verify(self, evidence: Evidence) -> Finding:
        box = evidence.box
        if (cleared := await box.run(Command(["sh", "-c", _CLEAR], Role.CHECK, box.root))).exit_code:
            return Finding(False, Reason("the agent left /logs/verifier unusable"), actual=cleared.stderr)
        tests = await box.run(
            Command(
                ["sh", "-c", _RUN, "sh", "/tests/test.sh"],
                Role.CHECK,
                env=self.env,
                timeout_sec=self.timeout_sec,
                read=[evidence.task.folder / "tests"],
            )
        )
        try:
            finding = await self._finding(evidence, tests)
        except TrialError:
            await require_network(evidence, tests)
            raise
        if not finding.passed:
            await require_network(evidence, tests)
        return finding

    async def _finding(self, evidence: Evidence, tests: Finished) -> Finding:
        box = evidence.box
        if tests.timed_out:
            return Finding(
                False,
                Reason("tests/test.sh took over {seconds} s", seconds=f"{self.timeout_sec:g}"),
                actual=tests.stdout,
            )
        written = await box.run(Command(["sh", "-c", _READ], Role.CHECK, box.root))
        name, _, text = written.stdout.partition("\n")
        if not name:
            message = Reason(
                "tests/test.sh wrote no reward in /logs/verifier; it exited with code {code}: {output}",
                code=tests.exit_code,
                output=one_line(tests.stdout[-300:], 300),
            )
            # Wrong work may stop the tests before they write one, as under `set -e`.
            if await asyncio.to_thread(_may_write_reward, evidence.task.folder / "tests"):
                raise RaisedOnOutput(message)
            raise TrialError(Failure.TASK_ERROR, message)
        try:
            reward = parse_reward(name, text)
        except ValueError as error:
            raise RaisedOnOutput(
                Reason("{name} cannot be used: {error}", name=name, error=one_line(str(error)))
            ) from None
        return Finding(
            reward == 1,
            Reason("the reward is {reward}", reward=f"{reward:g}"),
            actual=tests.stdout,
            credit=reward,
        )
