"""A task's hooks.py, in one confined process that lives as long as the trial."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from agentgauge.model.errors import RaisedOnOutput, TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.hook import Hook
from agentgauge.model.process import Command, Process, Role
from agentgauge.model.reason import Reason, joined
from agentgauge.scoring.crashes import Crash, blame
from agentgauge.support.documents import find_file, read_text


@cache
def _host_source() -> str:
    return Path(__file__).with_name("host.py").read_text(encoding="utf-8")


class ScriptHook(Hook):
    _process: Process | None = None

    def script(self) -> Path:
        """The file that defines the hook functions."""
        return find_file(self.task.folder, "hooks.py") or self.task.folder / "hooks.py"

    async def setup(self) -> Mapping[str, str]:
        script = self.script()
        # Isolated, so that no module which the agent plants in the workspace is imported.
        argv = [self.box.python, "-I", "-B", "-X", "utf8", "-c", _host_source(), str(script)]
        self._process = await self.box.start(Command(argv, Role.HOOK, read=[self.task.folder, script]))
        return await self._call("setup", round=0, answer="")

    async def after_round(self, number: int, answer: str) -> Mapping[str, str]:
        return await self._call("after_round", round=number, answer=answer)

    async def cleanup(self) -> None:
        if self._process:
            await self._call("cleanup")

    async def _call(self, name: str, **values: object) -> Mapping[str, str]:
        # Taken away until it has answered: one that hangs or has died is not asked to clean up.
        process, self._process = self._process, None
        assert process
        call = {
            "name": name,
            "values": {"task_id": self.task.id, "extra": dict(self.task.extra), **values},
            "paths": {
                "workspace": self.box.workspace,
                "sandbox": self.box.root,
                "task_dir": self.task.folder,
            },
        }
        process.stdin.write(json.dumps(call, default=str).encode() + b"\n")
        line = await process.stdout.readline()
        if not line:
            code = await process.wait()
            message: str = Reason(
                "{script} ended with code {code} in {name}: {stderr}",
                script=self.script(),
                code=code,
                name=name,
                stderr=process.stderr()[-2000:],
            )
            raise TrialError(Failure.TASK_ERROR, message) if name == "setup" else RaisedOnOutput(message)
        self._process = process
        reply = json.loads(line)
        if "error" in reply:
            hint = self.box.explain(reply["error"])
            message = joined(
                [Reason("hook {name} failed at {error}", name=name, error=reply["error"]), hint],
                "{first}\n{second}",
            )
            if name == "setup":
                raise TrialError(Failure.TASK_ERROR, message)
            raise blame(Crash(*reply["crash"]), read_text(self.script()), self.task, message)
        self.keeps_state |= reply["state"]
        return dict(reply["variables"])
