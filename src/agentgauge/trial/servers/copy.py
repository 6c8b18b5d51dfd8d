"""One running copy of an agent's server."""

import asyncio
import contextlib
import secrets
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import aiohttp
from yarl import URL

from agentgauge.connectors.programs import Program
from agentgauge.model.errors import TrialError
from agentgauge.model.process import Box, Command, Finished, Loopback
from agentgauge.model.reason import Reason
from agentgauge.model.settings import ServerSettings
from agentgauge.model.text import ClippedStream, fill
from agentgauge.sandbox.tunnel import accepts
from agentgauge.trial.servers.leaks import CopyWatch

_POLL_SEC = 0.02
_EXIT_SEC = 1.0


class ServerCopy:
    """Its port, gateway keys and address for tools stay the same, since it reads them only once."""

    box: Box  # its own, or that of the only trial that it serves
    command: Command

    def __init__(
        self, settings: ServerSettings, origin: URL, keys: dict[str, str], toolset: object, watch: CopyWatch
    ) -> None:
        self.origin, self.keys, self.toolset, self.watch = origin, keys, toolset, watch
        self.port = origin.port or 0
        self.tools_token = secrets.token_hex(16)
        self.is_ready = False
        self.trials = 0  # that it has served to their end
        self.idle_since = 0.0
        self.cleanup = contextlib.AsyncExitStack()
        self.waiting_for: str = Reason("nothing listened on port {port}", port=self.port)
        self._settings = settings
        self._loopback: Loopback | None = None
        self._running: asyncio.Task[Finished] | None = None
        self._stdout, self._stderr = ClippedStream(), ClippedStream()

    @property
    def ended(self) -> Finished | None:
        """Raises `TrialError` where the program could not be started."""
        return self._running.result() if self._running and self._running.done() else None

    def launch(self, env: Mapping[str, str], placeholders: Mapping[str, str]) -> None:
        values = {**placeholders, "sandbox": str(self.box.root)}
        # Python would hold back its output until a later trial.
        env = {**env, "PORT": str(self.port), "PYTHONUNBUFFERED": "1"}
        self.command = replace(
            Program.of(self._settings).command_in(self.box, env, partial(fill, placeholders=values)),
            on_stdout=lambda chunk: self._stdout.feed(chunk),
            on_stderr=lambda chunk: self._stderr.feed(chunk),
        )
        self._running = running = asyncio.create_task(self.box.run(self.command))
        self.cleanup.push_async_callback(lambda: asyncio.gather(running, return_exceptions=True))
        self.cleanup.callback(running.cancel)

    async def wait_until_ready(self) -> bool:
        """False if the process ends first. The caller sets the time limit."""
        self._loopback = await self.box.own_loopback()
        while not await self._listens():
            if self.ended:
                return False
            await asyncio.sleep(_POLL_SEC)
        if self._loopback:
            self.cleanup.callback((await self._loopback.expose(self.port)).close)
        while not (self.ended or await self._answers()):
            await asyncio.sleep(5 * _POLL_SEC)
        return not self.ended

    async def _listens(self) -> bool:
        return await (self._loopback.listens(self.port) if self._loopback else accepts(self.port))

    async def _answers(self) -> bool:
        if not await accepts(self.port, [self.origin.host or ""]):
            self.waiting_for = Reason("it listened on another address than {host}", host=self.origin.host)
            return False
        if not (path := self._settings.ready):
            return True
        self.waiting_for = Reason("{path} did not answer", path=path)
        with contextlib.suppress(aiohttp.ClientError, TimeoutError):
            url = f"{self.origin}/{path.lstrip('/')}"
            async with aiohttp.request("GET", url, allow_redirects=False) as response:
                self.waiting_for = Reason("{path} answered HTTP {status}", path=path, status=response.status)
                return response.status < 300
        return False

    async def is_up(self) -> bool:
        """The port counts too, since a wrapper such as `npm start` may outlive the server."""
        assert self._running
        with contextlib.suppress(TrialError):  # its sandbox may be gone
            if not self._running.done() and await self._listens():
                return True
        await asyncio.wait([self._running], timeout=_EXIT_SEC)  # for its exit code and last output
        return False

    def output(self) -> tuple[str, str]:
        """Its standard output and error since `forget_output`."""
        return self._stdout.text(), self._stderr.text()

    def forget_output(self) -> None:
        self._stdout, self._stderr = ClippedStream(), ClippedStream()
