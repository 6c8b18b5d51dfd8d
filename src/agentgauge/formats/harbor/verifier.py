"""The check of a Harbor task: its own `tests/test.sh`, which writes a reward."""

import asyncio
import json
import math
import re
from pathlib import Path
from statistics import fmean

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


def parse_scores(name: str, text: str) -> dict[str, float]:
    """The scores that count: `reward` if there is one, else all. Raises `ValueError` where Harbor would."""
    value = json.loads(text) if name == "reward.json" else float(text)
    scores = value if isinstance(value, dict) else {"reward": value}
    if "reward" in scores:
        scores = {"reward": scores["reward"]}
    for score in scores.values() or [None]:
        if not isinstance(score, int | float) or not abs(score) < math.inf:
            raise ValueError(f"{score!r} is not a number")
    return scores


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
            detail = Reason("tests/test.sh took over {seconds} s", seconds=f"{self.timeout_sec:g}")
            return Finding(False, detail, actual=tests.stdout)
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
            scores = parse_scores(name, text)
        except ValueError as error:
            raise RaisedOnOutput(_unusable(name, str(error))) from None
        shown = one_line(", ".join(f"{key} = {score}" for key, score in scores.items()))
        if max(scores.values()) > 1:  # valid for Harbor, so not the agent's fault
            cause = f"{shown}; full marks are unknown, so write a `reward` from 0 to 1"
            raise TrialError(Failure.TASK_ERROR, _unusable(name, cause))
        reward = fmean(max(score, 0) for score in scores.values())
        detail = (
            Reason("the scores are {scores}", scores=shown)
            if len(scores) > 1
            else Reason("the reward is {reward}", reward=f"{reward:g}")
        )
        return Finding(min(scores.values()) == 1, detail, actual=tests.stdout, credit=reward)


def _unusable(name: str, cause: str) -> str:
    return Reason("{name} cannot be used: {error}", name=name, error=one_line(cause, 300))
