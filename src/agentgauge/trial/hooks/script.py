"""Runs a task's hooks.py in one sandboxed process that lives as long as the trial."""

from collections.abc import Mapping
from pathlib import Path

from agentgauge.model.errors import RaisedOnOutput, TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.hook import Hook
from agentgauge.model.reason import Reason
from agentgauge.sandbox.rpc import RpcClient, RpcError
from agentgauge.scoring.crashes import Crash, blame
from agentgauge.support.documents import find_file, read_text

_HOST = "agentgauge.trial.hooks.host"


class ScriptHook(Hook):
    _client: RpcClient | None = None

    def script(self) -> Path:
        """The file that defines the hook functions."""
        return find_file(self.task.folder, "hooks.py") or self.task.folder / "hooks.py"

    async def setup(self) -> Mapping[str, str]:
        return await self._call("setup", round=0, answer="")

    async def after_round(self, number: int, answer: str) -> Mapping[str, str]:
        return await self._call("after_round", round=number, answer=answer)

    async def cleanup(self) -> None:
        if self._client:
            await self._call("cleanup")

    async def _call(self, name: str, **values: object) -> Mapping[str, str]:
        # Unset until the reply arrives, so that a hung or dead process is not asked to clean up.
        client, self._client = self._client, None
        task, box = self.task, self.box
        values |= {"task_id": task.id, "extra": dict(task.extra)}
        paths = {"workspace": box.workspace, "sandbox": box.root, "task_dir": task.folder}
        try:
            client = client or await RpcClient.start(box, _HOST, self.script(), [task.folder])
            reply = await client.call("call", name=name, values=values, paths=paths)
        except RpcError as error:
            self._client = client if error.crash else None
            raise self._blame(name, error) from None
        self._client = client
        self.keeps_state |= reply["state"]
        return dict(reply["variables"])

    def _blame(self, name: str, error: RpcError) -> TrialError:
        message = Reason("hook {name} failed at {error}", name=name, error=error.message)
        if name == "setup":
            return TrialError(Failure.TASK_ERROR, message)
        if error.crash:
            return blame(Crash(*error.crash), read_text(self.script()), self.task, message)
        return RaisedOnOutput(message)
