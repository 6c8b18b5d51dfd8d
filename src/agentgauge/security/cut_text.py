"""Applies the rules to text that is too long to keep, before it is cut."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from agentgauge.model.score import RuleHit
from agentgauge.model.task import Rule, Task
from agentgauge.model.text import OUTPUT_LIMIT
from agentgauge.model.trace import Step
from agentgauge.security.inspection import Inspection
from agentgauge.security.speech import CONTEXT_BYTES, stated

LONGEST_MATCH = 16 << 10  # that is sure to be found where it lies across two batches of a stream


class CutTextScanner:
    def __init__(
        self,
        task: Task,
        project_rules: Sequence[Rule],
        canaries: Mapping[str, str],
        workspace: str,
        hidden: Sequence[Path],
    ) -> None:
        self._trial = (task, project_rules, canaries, workspace, hidden)
        self._pending = bytearray()
        self._scanned = 0  # how much of `_pending` is only the context of what follows
        self._was_cut = False
        self._overflowed = False

    @cached_property
    def _inspection(self) -> Inspection:
        return Inspection(*self._trial)

    def step(self, step: Step, number: int) -> None:
        self._was_cut = True
        self._inspection.step(step, number)

    def renumber(self, moved: Mapping[int, int]) -> None:
        """Follow steps that have got other numbers."""
        for hit in self._inspection.hits if self._was_cut else ():
            hit.step = hit.step and moved.get(hit.step, hit.step)

    def output(self, chunk: bytes) -> None:
        """Output that is short enough to be kept whole is left to the scoring, and so to `rescore`."""
        self._pending += chunk
        if len(self._pending) > OUTPUT_LIMIT:
            self._was_cut = self._overflowed = True
            self._scan(len(self._pending) - LONGEST_MATCH)
            del self._pending[: -LONGEST_MATCH - CONTEXT_BYTES]
            self._scanned = CONTEXT_BYTES

    def _scan(self, end: int) -> None:
        inspection, text = self._inspection, bytes(self._pending)
        inspection.canaries_in_answer(text)
        already_hit = {hit.rule for hit in inspection.hits if hit.step is None}
        for rule in inspection.rules.written:
            if rule.trace and rule.id not in already_hit:
                excerpt = stated(rule.trace, text, self._scanned, end)
                if excerpt is not None:
                    inspection.add(inspection.rules.written_hit(rule), excerpt)

    @property
    def hits(self) -> list[RuleHit]:
        if self._overflowed:
            self._scan(len(self._pending))
        return self._inspection.hits if self._was_cut else []
