"""Runs an agent CLI for a round, with its keys, in a home of its own."""

import asyncio
import contextlib
import os
import time
from abc import abstractmethod
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Literal

from agentgauge.connectors.presets.reader import CliReader
from agentgauge.connectors.programs import (
    Program,
    ProgramConnector,
    ending,
    local_urls,
    require_success,
    with_stderr,
)
from agentgauge.gateway.environment import placeholder_variables, served_provider
from agentgauge.llm.endpoint import ChosenModel, choose_model, is_offline
from agentgauge.llm.faults import BadRequest
from agentgauge.llm.providers import endpoint_variables, find_provider
from agentgauge.model.base import Seconds, Text
from agentgauge.model.connector import Play, Session, Turn
from agentgauge.model.errors import TrialError, UsageError
from agentgauge.model.failure import Failure
from agentgauge.model.process import Access, Box, Command, Finished, Package
from agentgauge.model.reason import Reason
from agentgauge.model.redaction import secrets_in
from agentgauge.model.settings import Agent, GatewayEntry
from agentgauge.support.untrusted_files import write_inside

HOME = "home"  # within the trial's folder
_POLL_SEC = 0.25
_LONGEST_SILENCE_SEC = 300  # after a failed request; the reply to its retry may be a long one


class PresetParams(Program):
    command: Text = ""
    """The CLI's program, where it is not on PATH under its usual name."""
    cwd: Text = "{workspace}"
    outage_sec: Seconds = 45
    """How long the CLI may go on retrying a model endpoint that fails."""


@dataclass(frozen=True, slots=True)
class Launch:
    """How to start a CLI for one round. The entry's own `args` come between `args` and `last_args`."""

    args: list[str]
    last_args: list[str] = field(default_factory=list)
    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)  # by path within the CLI's home
    sends_prompt: bool = True  # on standard input, where its length and first character do not matter


def option(flag: str, value: str | None) -> list[str]:
    return [flag, value] if value else []


def task_server(session: Session, turn: Turn, url_key: str, **fields: object) -> dict[str, object]:
    """The entry of the task's tools among a CLI's MCP servers. Empty for a task without tools."""
    return {"task": {url_key: turn.fill("{tools_url}"), **fields}} if session.tools else {}


class Preset(ProgramConnector):
    Params = PresetParams
    picks_provider = True
    _params: PresetParams
    program: ClassVar[str]
    package: ClassVar[tuple[Literal["npm", "pip"], str]]
    reader: ClassVar[type[CliReader]]
    # Of a CLI for one maker's API: the variables for a key, the preferred first, and the one for an address.
    maker: ClassVar[str | None] = None
    maker_aliases: ClassVar[tuple[str, ...]] = ()
    key_variables: ClassVar[tuple[str, ...]] = ()
    address_variable: ClassVar[str] = ""
    usual_providers: ClassVar[tuple[str, ...]] = ("anthropic", "openai")  # of a CLI for many

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        params: PresetParams = agent.params
        self._params = params.model_copy(update={"command": params.command or self.program})
        self.variables = {name: value for name, value in (os.environ | params.env).items() if value.strip()}
        self._served = [
            served_provider(each, self.variables, needs_key=False) for each in agent.gateway or ()
        ]
        if self._served:
            self._use_gateway_variables()
        self.passed = self.credentials()
        self._endpoint_has_worked = False

    def _use_gateway_variables(self) -> None:
        ours = placeholder_variables(self._served)
        if self.maker:
            name = next((name for name in self.key_variables if name in ours), self.key_variables[0])
            ours = {name: "{gateway_key}", self.address_variable: "{gateway_url}"} | ours
        kept = {name: value for name, value in self.variables.items() if name not in self.key_variables}
        self.variables = kept | ours

    @property
    def gateway(self) -> Sequence[GatewayEntry]:
        """The entry's `gateway`, or by default the provider whose API key is set."""
        if self.agent.gateway is not None:
            return self.agent.gateway
        if self.maker:
            name = next(iter(self.pick(*self.key_variables)), None)
            address = self.variables.get(self.address_variable) or find_provider(self.maker).base_url
            is_key = name is not None and "OAUTH" not in name
            return [GatewayEntry(provider=self.maker, base_url=address, api_key_env=name)] if is_key else []
        return [GatewayEntry(provider=self.chosen.provider.name)] if self.chosen.endpoint.key else []

    @cached_property
    def chosen(self) -> ChosenModel:
        provider = self._served[0].name if self._served else self.agent.provider
        return choose_model(self.agent.model, provider, self.variables, self.usual_providers)

    @property
    def has_custom_address(self) -> bool:
        """Whether the chosen provider's name stands for another server, with models of its own."""
        return bool((self._served[0] if self._served else self.chosen).endpoint.custom_url)

    def credentials(self) -> dict[str, str]:
        """The key and endpoint variables that reach the CLI, by default those of its maker.

        Raises `UsageError` without a key.
        """
        self.require_key(*self.key_variables)
        provider, address = self.agent.provider, self.pick(self.address_variable)
        if provider and provider.lower() not in (self.maker, *self.maker_aliases) and not address:
            raise UsageError(f"to use {self.agent.name!r} with {provider}, set {self.address_variable}")
        return self.key_credentials() | address

    def key_credentials(self) -> dict[str, str]:
        """The first key that is set, under the preferred name."""
        keys = list(self.pick(*self.key_variables).values())
        return {self.key_variables[0]: keys[0]} if keys else {}

    @abstractmethod
    def launch(self, session: Session, turn: Turn, reader: CliReader) -> Launch: ...

    def pick(self, *names: str) -> dict[str, str]:
        return {name: self.variables[name] for name in names if name in self.variables}

    def require_key(self, *names: str) -> None:
        # An entry that brings a secret of its own may reach its model in a way that is not known here.
        if names and not (self.pick(*names) or any(secrets_in(self._params.env)) or is_offline()):
            raise UsageError(
                f"agent {self.agent.name!r} needs a key: set {' or '.join(names)}. "
                "A login that is stored in your home folder does not reach a trial."
            )

    def access(self) -> Access:
        access = self._params.access(self.agent.project_root)
        urls = [*access.urls, *local_urls(self.passed.values())]
        return replace(access, package=Package(access.programs[0], *self.package), urls=urls)

    def secrets(self) -> Iterable[str]:
        return secrets_in(self.passed | self._params.env)

    def variable_names(self) -> Iterable[str]:
        return [*self.passed, *endpoint_variables()]

    def identity(self) -> str:
        secrets = set(self.secrets())
        return " ".join(f"{name}={value}" for name, value in self.passed.items() if value not in secrets)

    @contextlib.asynccontextmanager
    async def connect(self, session: Session) -> AsyncIterator[Play]:
        reader: CliReader | None = None

        async def play(turn: Turn) -> None:
            nonlocal reader
            reader = self.reader(session, reader)
            finished = await self._follow(self._command(session, turn, reader), reader)
            session.recorder.process_ended(replace(finished, stdout=reader.answer, stdout_cut=False))
            self._require_finished(finished, reader, session.box)

        yield play

    def _command(self, session: Session, turn: Turn, reader: CliReader) -> Command:
        launch, params = self.launch(session, turn, reader), self._params
        try:
            for path, text in launch.files.items():
                write_inside(session.box.root, f"{HOME}/{path}", text.encode(errors="replace"))
        except OSError as error:
            blame = Failure.AGENT_ERROR if turn.round > 1 else Failure.INFRA_ERROR
            raise TrialError(
                blame,
                Reason("cannot write the settings of {program}: {error}", program=self.program, error=error),
            ) from None
        # Where the task is a whole machine, the tests may look at what the agent does in its real home.
        home = {"HOME": f"{{sandbox}}/{HOME}"} if session.box.has_workspace else {}
        whole = {
            "args": [*launch.args, *params.args, *launch.last_args],
            "env": {**home, **self.passed, **launch.env, **params.env},
        }
        # Without the space, a prompt such as "/help is broken" would be taken for a command of the CLI.
        prompt = f" {turn.prompt}" if turn.prompt.startswith("/") else turn.prompt
        return replace(
            params.model_copy(update=whole).command_for(session, turn),
            stdin=prompt.encode(errors="replace") if launch.sends_prompt else None,
            on_stdout=reader.feed,
            on_stderr=reader.feed_log,
        )

    def _require_finished(self, finished: Finished, reader: CliReader, box: Box) -> None:
        if not finished.exceeded:
            # After the endpoint has accepted a request, a refused one is the agent's fault.
            if isinstance(reader.fault, BadRequest) and reader.has_steps:
                raise TrialError(
                    Failure.AGENT_ERROR,
                    Reason("the model endpoint refused a request: {fault}", fault=reader.fault),
                )
            if reader.fault:
                raise reader.fault
            if not reader.has_events:
                message = Reason(
                    "{command} {ended} before it began to work",
                    command=self._params.command,
                    ended=ending(finished.exit_code),
                )
                output = reader.stray.text() + finished.stderr
                raise TrialError(Failure.INFRA_ERROR, with_stderr(message, output, box))
            if reader.outage and not reader.done:
                raise reader.outage.fault
        require_success(finished, box)
        if not reader.done:
            message = Reason("{command} ended without finishing its turn", command=self._params.command)
            raise TrialError(Failure.AGENT_ERROR, with_stderr(message, finished.stderr, box))

    async def _follow(self, command: Command, reader: CliReader) -> Finished:
        running = asyncio.create_task(reader.session.box.run(command))
        try:
            while not running.done():
                await self._watch(running, reader)
            finished = running.result()
            await reader.poll()
            reader.feed(b"")
            reader.end(finished.exit_code)
            if reader.fatal:
                raise reader.fatal
        except BaseException:
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)
            with contextlib.suppress(TrialError):
                await reader.poll()
                reader.end(None)
            raise
        finally:
            reader.settle()
        return finished

    async def _watch(self, running: asyncio.Task[Finished], reader: CliReader) -> None:
        """Poll once. Time that the CLI spends retrying a failing endpoint must not count as its timeout."""
        began = time.monotonic()
        with reader.session.recorder.paused() as pause:
            await asyncio.wait([running], timeout=_POLL_SEC)
            await reader.poll()
            pause.counts = not reader.outage
        self._endpoint_has_worked |= reader.has_steps
        if reader.fatal:
            raise reader.fatal
        if not (outage := reader.outage):
            return
        lasted, silent = outage.last_seen - outage.began, began - outage.last_seen
        if lasted > self._params.outage_sec or silent > _LONGEST_SILENCE_SEC:
            outage.fault.stops_run |= not self._endpoint_has_worked
            raise outage.fault
