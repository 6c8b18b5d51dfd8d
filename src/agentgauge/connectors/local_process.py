"""An agent that is a program, started once a round."""

import contextlib
import os
from collections.abc import AsyncIterator
from dataclasses import replace
from functools import partial
from typing import Self

from pydantic import model_validator

from agentgauge.connectors.programs import OUTAGE_EXIT_CODE, Program, ProgramConnector, require_success
from agentgauge.connectors.set_up_faults import FirstRun, set_up_fault
from agentgauge.connectors.traces.trace_file import TraceFiles
from agentgauge.model.base import Text
from agentgauge.model.connector import Play, Session, Turn
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.text import fill


class LocalProcessParams(Program):
    stdin: Text | None = None
    """Sent to standard input, such as "{prompt}". Without it, standard input is closed."""
    trace_file: Text | None = None
    """Where the program writes its steps, as JSON Lines or ATIF. A relative path starts from `cwd`."""

    @model_validator(mode="after")
    def _trace_is_in_the_sandbox(self) -> Self:
        # Elsewhere, trials would share the file and be scored on each other's steps.
        places = {"sandbox": "/{own}", "workspace": "/{own}/workspace", "project_root": "/", "task_dir": "/"}
        path = os.path.join("/{own}", fill(self.cwd, places), fill(self.trace_file or "", places))
        if self.trace_file and not os.path.normpath(path).startswith("/{own}/"):
            raise ValueError("`trace_file` must lie in the trial's own folder; start it with {sandbox}/")
        return self


class LocalProcess(ProgramConnector):
    Params = LocalProcessParams
    sends_model = False
    _params: LocalProcessParams

    @contextlib.asynccontextmanager
    async def connect(self, session: Session) -> AsyncIterator[Play]:
        yield partial(self._play, session, TraceFiles(session.box.root, session.recorder))

    async def _play(self, session: Session, traces: TraceFiles, turn: Turn) -> None:
        params, box, recorder = self._params, session.box, session.recorder
        stdin = None if params.stdin is None else turn.fill(params.stdin).encode(errors="replace")
        command = replace(params.command_for(session, turn), stdin=stdin, on_stdout=recorder.scan)

        async def read_trace() -> None:
            if params.trace_file:
                path = os.path.join(command.cwd or box.root, turn.fill(params.trace_file))
                await traces.read(os.path.relpath(path, box.root), again=turn.round < session.rounds)

        try:
            finished = await box.run(command)
            recorder.process_ended(finished)
            if turn.round == 1 and not finished.exceeded and finished.exit_code != OUTAGE_EXIT_CODE:
                first = FirstRun(self.agent.project_root, command, turn.prompt, finished)
                if fix := set_up_fault(first):
                    raise TrialError(Failure.INFRA_ERROR, fix, stops_run=True)
            require_success(finished, box)
        except BaseException:
            # What the agent did before it failed still counts, and the first fault is the one to report.
            with contextlib.suppress(TrialError):
                await read_trace()
            raise
        await read_trace()
