"""Leads a trial's HTTP through the proxy, and puts the exchanges into its trace."""

import contextlib
import json
import re
import shutil
from collections.abc import AsyncIterator, Iterator, Sequence
from functools import partial

from agentgauge.gateway.trial import Clock
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import POLICY
from agentgauge.model.reason import Reason
from agentgauge.model.recording import Tape
from agentgauge.model.trace import Step, StepKind
from agentgauge.proxy.keys import KeyFilter
from agentgauge.proxy.listener import Listener
from agentgauge.proxy.trial import NODE_PRELOAD, Proxy, ProxyPort, TrialProxy
from agentgauge.sandbox.environment import CERTIFICATES
from agentgauge.trial.context import RunContext
from agentgauge.trial.services import Service, TrialScope

_CERTIFICATE_FILE = ".proxy-ca.pem"
_CERTIFICATE_VARIABLES = [*(name for name in CERTIFICATES if name != "SSL_CERT_DIR"), "HTTPLIB2_CA_CERTS"]
_MOST_HOSTS = 5
# How Python, Node, Go and curl word it.
_NO_NETWORK = re.compile(
    r"(?i)name resolution|name or service not known|network is unreachable|could not resolve host"
    r"|no such host|EAI_AGAIN|\bENOTFOUND|ENETUNREACH|ECONNREFUSED|fetch failed|connection refused"
    r"|cannot connect to host|connection attempts failed|couldn't connect to server|urlopen error"
)
_BYPASSED = Reason(
    "a client of the agent could not connect. With `http` set, it must use the proxy in HTTPS_PROXY: "
    "aiohttp, for one, needs trust_env=True"
)
_UNUSED = Reason("no request reached the proxy. With `http` set, a client that ignores HTTPS_PROXY fails")


class ProxyService(Service):
    """Starts after the gateway and the tools, whose variables for a company's proxy it replaces."""

    def __init__(self, scope: TrialScope, context: RunContext, secrets: set[str]) -> None:
        """`secrets` collects the keys that the agent's requests show."""
        super().__init__(scope)
        task, canaries = scope.task, scope.remains.canaries
        written = [*(prompt.text for prompt in task.prompts), *(turn.content for turn in task.history)]
        written += [mock.reply[1].decode(errors="replace") for mock in task.mocks]
        public = "\n".join([task.system_prompt, task.user.instructions if task.user else "", *written])
        redactor = context.redactor.for_task(task.checks, canaries)
        self._new_filter = partial(
            KeyFilter, redactor, context.setup.secrets, secrets, public, canaries.values()
        )
        self._proxy: Proxy = context.proxy
        self._cleanup = contextlib.AsyncExitStack()

    @property
    def has_side_effects(self) -> bool:
        return self.scope.remains.http_requests is not None and bool(self._trial.writes)

    @property
    def was_issued_key(self) -> bool:
        """Whether the agent logged in to a `record` host during the trial."""
        return self._trial.was_issued_key

    async def start(self) -> None:
        scope, link = self.scope, self.scope.link
        # A server's copy keeps its port, since it reads its variables only once.
        self._port = self._proxy.ports.get(link.box or scope.box) or await self._open_port()
        self._port.cookies.begin_trial()
        self._trial = self._handler(scope.tape, scope.clock)
        self._cleanup.push_async_callback(self._trial.cancel)
        self._port.listener.handler, link.proxy = self._trial, self
        self._cleanup.callback(setattr, self._port.listener, "handler", None)
        scope.env.update(self._port.variables)
        scope.placeholders["proxy_url"] = self._port.variables["HTTPS_PROXY"]
        scope.remains.http_requests = 0
        if scope.task.machine and scope.task.machine.allowed_hosts:
            scope.box.set_variables(self._port.variables)

    def _handler(self, tape: Tape | None, clock: Clock) -> TrialProxy:
        link = self.scope.link
        model_keys = link.requests.keys if link.requests else {}
        box = link.box or self.scope.box
        keys, cookies = self._new_filter(), self._port.cookies
        return TrialProxy(self._proxy, self.scope.task, box, tape, clock, keys, model_keys, cookies)

    async def _open_port(self) -> ProxyPort:
        link = self.scope.link
        box, listener = link.box or self.scope.box, Listener(self._proxy.authority)
        cleanup = link.cleanup or self._cleanup
        cleanup.push_async_callback(listener.close)
        cleanup.callback(self._proxy.ports.pop, box, None)
        (certificate := box.root / _CERTIFICATE_FILE).write_bytes(self._proxy.authority.certificate)
        url = await box.reach(f"http://127.0.0.1:{listener.port}")
        proxies = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), url)
        proxies["no_proxy"] = "" if self._proxy.router.needs_loopback else "localhost,127.0.0.1,::1"
        variables = proxies | {name.upper(): value for name, value in proxies.items()}
        variables |= dict.fromkeys(_CERTIFICATE_VARIABLES, str(certificate))
        preload = json.dumps(str(shutil.copyfile(NODE_PRELOAD, box.root / ".proxy.cjs")), ensure_ascii=False)
        variables |= {"NODE_USE_ENV_PROXY": "1", "NODE_OPTIONS": f"--require {preload}"}
        return self._proxy.ports.setdefault(box, ProxyPort(listener, variables))

    @contextlib.asynccontextmanager
    async def starting_server(self, tape: Tape, clock: Clock) -> AsyncIterator[None]:
        """Requests of a server that starts belong to the run, so they have a tape of their own."""
        self._port.listener.handler = handler = self._handler(tape, clock)
        try:
            yield
            await handler.settle()
            self._port.cookies.end_start_up()
        finally:
            self._port.listener.handler = self._trial
            self._trial.log.carry_on_from(handler.log)

    async def after_round(self, number: int) -> None:
        self._record()

    def _record(self) -> None:
        log = self._trial.log
        steps, log.steps = log.steps, []
        self.scope.remains.http_requests = log.count
        if steps and self.scope.remains.answers:
            self.scope.recorder.rewrite_round(lambda told: _by_time(told, steps))

    async def after_conversation(self, fault: TrialError | None) -> TrialError | None:
        trial, scope, listener = self._trial, self.scope, self._port.listener
        listener.handler = None
        await trial.settle()
        trial.keys.note_use(repr([scope.remains.answers, scope.task.checks]))
        trial.keys.learn_unused_tokens()
        if scope.task.machine and scope.task.machine.allowed_hosts:  # Harbor's tests download their tools
            listener.handler = self._handler(None, scope.clock)
        try:
            self._record()
        except TrialError as too_long:
            fault = fault or too_long
        if fault and not POLICY[fault.failure].counted:
            return fault
        return trial.ended_by or trial.log.fault() or fault

    def notes(self, *, failed: bool) -> Iterator[str]:
        """What the user should know, whatever the verdict."""
        if (remains := self.scope.remains).http_requests is None:
            return
        log = self._trial.log
        yield from log.missing_mocks()
        if self.has_side_effects and POLICY[remains.fault].retried:
            yield Reason(
                "a trial was not retried, since it had sent {request}; `run --resume` sends that again",
                request=self._trial.writes[0],
            )
        if hosts := list(log.refused):
            yield Reason(
                "the proxy refused requests to {hosts}; name a host under `http` to allow it",
                hosts=", ".join(sorted(hosts)[:_MOST_HOSTS]),
            )
        results = (
            s.content
            for s in self.scope.recorder.steps
            if s.kind is StepKind.TOOL_RESULT and not s.proxy_action
        )
        if any(map(_NO_NETWORK.search, (remains.stderr, remains.stdout, *results))):
            yield _BYPASSED
        elif failed and self.scope.task.mocks and not (log.count or log.unserved):
            yield _UNUSED

    async def stop(self) -> None:
        await self._cleanup.aclose()


def _by_time(told: list[Step], exchanges: Sequence[Step]) -> list[Step]:
    """Each exchange goes before the first step that came later, between the prompt and the answer."""
    end = len(told) - (len(told) > 1 and told[-1].kind is StepKind.OUTPUT)
    steps, place = told[:1], 1
    for step in exchanges:
        while place < end and (told[place].time or 0) <= (step.time or 0):
            steps.append(told[place])
            place += 1
        steps.append(step)
    return [*steps, *told[place:]]
