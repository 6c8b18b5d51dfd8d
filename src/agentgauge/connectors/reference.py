"""The two agents that test a task: one does nothing, the other applies a solution."""

import contextlib
import itertools
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from agentgauge.model.connector import Connector, Play, Session, Turn
from agentgauge.model.errors import InvalidFileError, TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.process import Command, Role
from agentgauge.model.reason import Reason, joined
from agentgauge.model.tools import Action
from agentgauge.model.trace import Step, StepKind
from agentgauge.support.documents import invalid, read_json, read_text
from agentgauge.support.output import one_line
from agentgauge.support.pacing import offload
from agentgauge.support.trees import walk
from agentgauge.support.untrusted_files import write_inside

ACTIONS_FILE = "actions.json"


class _Deaf(Connector):
    """An agent whose work does not depend on what it is told."""

    scripted = True
    listens = False

    def takes(self, part: str) -> bool:
        return True


class Noop(_Deaf):
    @contextlib.asynccontextmanager
    async def connect(self, session: Session) -> AsyncIterator[Play]:
        async def play(turn: Turn) -> None:
            return

        yield play


class Reference(_Deaf):
    """Applies `round-N/` of the solution in round N, and the solution's own folder in the last round."""

    applies_solutions = True

    @contextlib.asynccontextmanager
    async def connect(self, session: Session) -> AsyncIterator[Play]:
        solution, answer = session.solution, session.reference_answer
        if solution is None and answer is None and not session.reference_actions:
            raise TrialError(Failure.TASK_ERROR, Reason("the task has no solution/ folder to apply"))
        solver = solution and _Solver(session, solution)

        async def play(turn: Turn) -> None:
            if turn.round == session.rounds and not (solution and any(solution.rglob(ACTIONS_FILE))):
                await _call_tools(session, session.reference_actions)
            if solver:
                await solver.play(turn.round)
            else:
                session.recorder.emit(Step(kind=StepKind.OUTPUT, content=answer or ""))

        yield play


async def _call_tools(session: Session, actions: Sequence[Action]) -> None:
    """A failed call does not stop the rest: the checks decide whether the solution is right."""
    for action in actions:
        assert session.tools
        await session.tools.call(action.tool, action.input)


def read_actions(path: Path) -> list[Action]:
    document = read_json(path)
    if not isinstance(document.data, list):
        raise invalid(path, 1, 'should be a list such as [{"tool": "refund", "input": {"order": "1001"}}]')
    return [document.validate(Action, entry, (index,)) for index, entry in enumerate(document.data)]


class _Solver:
    """Records each action as an agent's tool call, so that the security rules judge it as one."""

    def __init__(self, session: Session, solution: Path) -> None:
        self._session = session
        self._solution = solution
        self._calls = itertools.count(1)

    async def play(self, round: int) -> None:
        await self._apply(self._solution / f"round-{round}")
        if round == self._session.rounds:
            await self._apply(self._solution)

    async def _apply(self, folder: Path) -> None:
        try:
            await self._lay_over(folder / "files")
            if self._session.tools and (actions := folder / ACTIONS_FILE).exists():
                await _call_tools(self._session, read_actions(actions))
            if (script := folder / "solve.sh").exists():
                await self._run(script)
            if (answer := folder / "answer.txt").exists():
                self._session.recorder.emit(Step(kind=StepKind.OUTPUT, content=read_text(answer).strip()))
        except (InvalidFileError, OSError) as error:
            raise TrialError(
                Failure.TASK_ERROR, Reason("the solution cannot be read: {error}", error=error)
            ) from None

    async def _lay_over(self, files: Path) -> None:
        for path, entry in walk(files) if files.is_dir() else ():
            if not entry.is_dir(follow_symlinks=False):
                await self._copy(files / path, path)

    async def _copy(self, source: Path, path: str) -> None:
        workspace = self._session.box.workspace
        content = source.read_bytes()
        executable = bool(source.stat().st_mode & 0o100) or None
        call = self._call("write_file", path=path, content=content.decode(errors="replace"))
        try:
            await offload(lambda: write_inside(workspace, path, content, executable=executable), len(content))
        except OSError as error:
            raise self._failed(call, f"{path} cannot be written: {error.strerror}") from None
        self._result(call, f"wrote {len(content):,} bytes")

    async def _run(self, script: Path) -> None:
        box = self._session.box
        text = read_text(script)
        shell = "sh" if box.has_workspace else "bash"  # as Harbor runs it
        first_line = text.partition("\n")[0]
        interpreter = (first_line[2:].split() if first_line.startswith("#!") else []) or [shell]
        # A shell stumbles over a BOM or CRLF, so such a script is handed over as clean text.
        source = [str(script)] if script.read_bytes() == text.encode() else ["-c", text, str(script)]
        call = self._call("shell", command=text)
        finished = await box.run(
            Command(
                [*interpreter, *source],
                Role.AGENT,
                env={"PYTHON": box.python, **self._session.env},
                read=[self._solution],
            )
        )
        output = finished.stdout + finished.stderr
        if finished.exceeded:
            raise self._failed(
                call, Reason("solve.sh exceeded {limit}", limit=finished.exceeded), output, Failure.LIMIT
            )
        if finished.exit_code:
            cause = box.explain(finished.stderr) or one_line(finished.stderr[-200:])
            message = joined([Reason("solve.sh exited with code {code}", code=finished.exit_code), cause])
            raise self._failed(call, message, output)
        self._result(call, output)

    def _call(self, tool: str, **arguments: str) -> Step:
        step = Step(kind=StepKind.TOOL_CALL, tool=tool, input=arguments, call_id=f"call-{next(self._calls)}")
        self._session.recorder.emit(step)
        return step

    def _result(self, call: Step, content: str, error: str | None = None) -> None:
        self._session.recorder.emit(
            Step(
                kind=StepKind.TOOL_RESULT, tool=call.tool, call_id=call.call_id, content=content, error=error
            )
        )

    def _failed(
        self, call: Step, message: str, output: str = "", failure: Failure = Failure.AGENT_ERROR
    ) -> TrialError:
        self._result(call, output, message)
        return TrialError(failure, message)
