"""Gives a trial its copy of the agent's server, and decides afterwards whether the copy may serve another."""

import asyncio
import re

from agentgauge.connectors.programs import ending, with_stderr
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.trace import Step
from agentgauge.model.trial import ServerReport, TrialRecord
from agentgauge.trial.context import RunContext
from agentgauge.trial.servers.advice import database_advice
from agentgauge.trial.servers.copy import ServerCopy
from agentgauge.trial.servers.pool import ServerPool
from agentgauge.trial.servers.startup import StartUp
from agentgauge.trial.services import Service, TrialScope
from agentgauge.trial.tools.merging import has_unreceived

_TRIALS_FILES = re.compile(r"\{(workspace|task_dir|prompt_file|sandbox)\}")
_TRIALS_VALUES = re.compile(r"\{(workspace|task_id|repeat|session_id)\}")
_OUTPUT_SEC = 0.01  # output comes through the launcher, a moment after the reply


class ServerService(Service):
    """Starts before the gateway and the tools, which take their addresses from the copy."""

    def __init__(self, scope: TrialScope, context: RunContext, pool: ServerPool) -> None:
        super().__init__(scope)
        self._context, self._pool = context, pool
        self._copy: ServerCopy | None = None
        self._start_up: StartUp | None = None
        self._is_reusable = False
        self._replies_asked = 0  # by the copy, before the round

    def _needs_own_copy(self) -> bool:
        """A shared copy has a sandbox of its own, in which it has no trial's files, variables or image."""
        scope, task, settings = self.scope, self.scope.task, self._pool.settings
        sent = [str(self._context.setup.agent.params.model_dump())]
        sent += () if task.literal_prompts else (prompt.text for prompt in task.prompts)
        return bool(
            settings.fresh
            or self._pool.leaks.cause
            or scope.env
            or task.environment
            or task.machine
            or task.image
            or task.dockerfile
            or any(map(_TRIALS_FILES.search, sent))
            or _TRIALS_VALUES.search(settings.model_dump_json())
        )

    async def start(self) -> None:
        scope, link, tools = self.scope, self.scope.link, self.scope.task.tools
        # A server may list the task's tools only once, as it starts.
        toolset = tools and (tools.script, tools.names), self._pool.replays_start_up
        box = scope.box if self._needs_own_copy() else None
        self._copy = copy = await self._pool.lease(scope.request, toolset, box)
        copy.forget_output()
        link.box, link.keys, link.tools_token = copy.box, copy.keys, copy.tools_token
        link.cleanup = copy.cleanup
        # The last two are for replay, which must know the values that differ between trials.
        scope.placeholders.update(
            port=str(copy.port), server_url=str(copy.origin), server_folder=str(copy.box.root)
        )

    async def before_round(self) -> None:
        copy, gateway, link = self._copy, self._context.gateway, self.scope.link
        assert copy
        self._replies_asked = copy.watch.replies_asked
        if self.scope.remains.answers:
            return
        if not copy.is_ready:
            self._start_up = StartUp(self._context, self._pool, copy, self.scope)
            await self._start_up.run()
            if gateway and link.requests:
                gateway.admit(link.requests)
                copy.cleanup.enter_context(gateway.watching(copy.keys.values(), copy.watch.see))
        copy.watch.begin(self._steps, self._abort)

    def _steps(self) -> list[Step]:
        """With those that the gateway has seen in the running round."""
        requests = self.scope.link.requests
        return [*self.scope.recorder.steps, *(requests.steps.steps if requests else ())]

    async def after_round(self, number: int) -> None:
        copy, scope = self._copy, self.scope
        assert copy
        asked = copy.watch.replies_asked > self._replies_asked
        self._pool.leaks.answered(
            scope.recorder.steps, scope.remains.answers, asked_model=asked, reused=copy.trials > 0
        )

    def _abort(self) -> None:
        if requests := self.scope.link.requests:
            requests.abort(self._tainted())

    def _tainted(self) -> TrialError:
        cause = self._pool.leaks.cause
        return TrialError(Failure.INFRA_ERROR, Reason("{cause}, so this trial needs a new copy", cause=cause))

    async def after_conversation(self, fault: TrialError | None) -> TrialError | None:
        copy, requests, answers = self._copy, self.scope.link.requests, self.scope.remains.answers
        if not (copy and copy.is_ready and answers):
            return fault
        if fault:
            fault = await self._explained(copy, fault)
        # After a fault, the copy may still be at work.
        self._is_reusable = not (fault or copy.box is self.scope.box or (requests and requests.in_flight))
        if self._is_reusable:
            copy.watch.end(answers[-1])
        return fault

    def after_trace(self, fault: TrialError | None) -> TrialError | None:
        """As `after_conversation`, once every service has added its steps."""
        copy, steps, tools = self._copy, self.scope.recorder.steps, self.scope.task.tools
        if not copy or copy.box is self.scope.box:
            return fault
        self._pool.leaks.see_calls(steps)
        if tools and has_unreceived(steps, tools.names):  # it may be waiting in a queue
            self._is_reusable = False
        if (proxy := self.scope.link.proxy) and proxy.was_issued_key:  # the next trial would skip the login
            self._is_reusable = False
        is_tainted = self._pool.leaks.cause and copy.trials and not (fault and fault.stops_run)
        return self._tainted() if is_tainted else fault

    async def _explained(self, copy: ServerCopy, fault: TrialError) -> TrialError:
        """The fault as the server shows it, where the connector saw only a cut connection or a status."""
        if fault.stops_run or fault.failure not in (
            Failure.AGENT_ERROR,
            Failure.INFRA_ERROR,
            Failure.TIMEOUT,
        ):
            return fault
        await asyncio.sleep(10 * _OUTPUT_SEC)
        is_up, ended = await copy.is_up(), copy.ended
        stdout, stderr = copy.output()
        if advice := database_advice(f"{fault}\n{stdout}\n{stderr}"):
            return TrialError(Failure.INFRA_ERROR, with_stderr(advice, stderr, copy.box), stops_run=True)
        if is_up:
            return fault
        self.scope.remains.server_ended = True
        if ended and ended.exceeded:
            return TrialError(
                Failure.LIMIT, Reason("the agent exceeded a cap: {exceeded}", exceeded=ended.exceeded)
            )
        how = ending(ended.exit_code) if ended else Reason("closed its port")
        message = Reason("the server {ended}", ended=how)
        return TrialError(Failure.AGENT_ERROR, with_stderr(message, stderr, copy.box))

    async def stop(self) -> None:
        if not (copy := self._copy):
            return
        await asyncio.sleep(_OUTPUT_SEC)
        self.scope.recorder.keep_output(*copy.output())
        if self._is_reusable and not self._pool.leaks.cause:
            self._pool.release(copy)
        else:
            await self._pool.discard(copy)

    def keep_in(self, record: TrialRecord) -> None:
        notes = (self._pool.leaks.note, self._pool.limit_note) if record.remains.answers else ()
        record.trial.notes[:0] = filter(None, notes)
        record.trial.server = report = ServerReport()
        replay = record.trial.replay
        if replay and replay.divergence and replay.divergence.reason == "not_continued":
            self._pool.start_live()  # a replayed start-up may have given it a token that is no good
        if self._start_up:
            self._start_up.keep_in(record, report)
