"""A plain function as a check of an inline task. It runs in the caller's process."""

import asyncio
import contextlib
import dis
import functools
import inspect
import itertools
import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from agentgauge.model.errors import TrialError, UsageError
from agentgauge.model.evidence import Evidence
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.task import Check, Finding, Task
from agentgauge.support.digests import data_digest
from agentgauge.support.pacing import in_thread

CheckFunction = Callable[..., Any]

_FIELDS = ("answer", "answers", "prompt", "steps", "workspace")
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_NO_VERDICT = (Exception, KeyboardInterrupt, GeneratorExit, asyncio.CancelledError)
_functions: dict[tuple[str, int], CheckFunction] = {}  # by task id and place among its checks


def entry_for(function: CheckFunction, task: str, place: int) -> dict[str, Any]:
    """What stands for the function in ground_truth.json. Editing the function makes another task."""
    _wanted(function)
    _functions[task, place] = function
    inner, source = _plain(function), ""
    with contextlib.suppress(OSError, TypeError):
        source = inspect.getsource(inner)
    cells = [cell.cell_contents for cell in getattr(inner, "__closure__", None) or ()]
    bound = [value for value in cells if isinstance(value, str | int | float | tuple)]
    given = [getattr(function, name, None) for name in ("__defaults__", "args", "keywords")]
    name = getattr(inner, "__name__", "<lambda>")
    return {
        "type": f"{__name__}:FunctionCheck",
        "id": f"check {place + 1}" if name in ("<lambda>", "__call__") else name,
        "place": place,
        "digest": data_digest([source.strip(), _ADDRESS.sub("", repr([bound, given]))]),
    }


def _plain(function: Any) -> Any:
    while isinstance(function, functools.partial):
        function = function.func
    return inspect.unwrap(function if inspect.isroutine(function) else type(function).__call__)


def _wanted(function: CheckFunction) -> dict[str, str]:
    """What each required parameter is given. A lone one of any other name gets the answer."""
    names = [
        name
        for name, each in inspect.signature(function).parameters.items()
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    if not names or (len(names) > 1 and not set(names) <= {*_FIELDS, "ctx"}):
        raise UsageError(f"a function that is a check takes one or more of: {', '.join(_FIELDS)}")
    return {name: name if name in (*_FIELDS, "ctx") else "answer" for name in names}


def _only_asserts(function: CheckFunction) -> bool:
    """Whether it never returns a value. Otherwise None is a search that found nothing."""
    for before, step in itertools.pairwise(dis.get_instructions(_plain(function))):
        follows_none = (before.opname, before.argval) == ("LOAD_CONST", None) and not step.is_jump_target
        if step.opname == "RETURN_VALUE" and not follows_none:
            return False
        if step.opname == "RETURN_CONST" and step.argval is not None:
            return False
    return True


class FunctionCheck(Check):
    place: int
    digest: str

    def problems_in(self, task: Task) -> list[str]:
        is_here = (task.id, self.place) in _functions
        return [] if is_here else [f"{self.id} is a function of the Python program that made this task"]

    async def verify(self, evidence: Evidence) -> Finding:
        function = _functions[evidence.task.id, self.place]
        fields = {
            "answer": evidence.answer(),
            "answers": list(evidence.remains.answers),
            "prompt": evidence.task.prompts[-1].text,
            "steps": [step.model_dump(mode="json") for step in evidence.steps],
            "workspace": evidence.workspace,
        }
        wanted, fields["ctx"] = _wanted(function), SimpleNamespace(**fields)
        try:
            result = await in_thread(
                lambda: function(**{name: fields[kind] for name, kind in wanted.items()})
            )
            result = await result if inspect.isawaitable(result) else result
        except BaseException as error:  # what `pytest.fail` and `pytest.raises` raise is no Exception
            if not isinstance(error, AssertionError) and isinstance(error, _NO_VERDICT):
                raise
            return Finding(False, str(error) or Reason("an assertion failed"), actual=evidence.answer())
        finding = self._finding(_only_asserts(function) if result is None else result, evidence.answer())
        if finding.passed and evidence.remains.cut_answers:
            return Finding(False, Reason("the answer was too long to keep whole"))
        if finding.passed and "steps" in wanted and (gap := evidence.trace_gap(arguments=True)):
            return Finding(False, Reason("{gap}, so the check cannot pass", gap=gap))
        return finding

    def _finding(self, result: Any, answer: str) -> Finding:
        credit = 1.0 if isinstance(result, re.Match) else result
        if not (hasattr(credit, "__float__") and 0 <= float(credit) <= 1):
            cause = Reason(
                "it must return a bool or a number from 0 to 1, not {given}", given=repr(result)[:200]
            )
            raise TrialError(Failure.TASK_ERROR, cause)
        if float(credit) == 1:
            return Finding(True)
        detail = Reason("it returned {given}", given=result)
        return Finding(False, detail, actual=answer, credit=float(credit))
