"""Applies the rules to output and steps that are too long to store, before they are truncated."""

from collections.abc import Mapping

from agentgauge.model.score import RuleHit
from agentgauge.model.text import OUTPUT_LIMIT
from agentgauge.model.trace import Step
from agentgauge.security.inspection import Inspection
from agentgauge.security.prose import CONTEXT_BYTES, first_statement

LONGEST_MATCH = 16 << 10  # a longer match may be missed where it spans two batches of a stream


class CutTextScanner:
    def __init__(self, inspection: Inspection) -> None:
        self._inspection = inspection
        self._pending = bytearray()
        self._scanned = 0  # how much of `_pending` is only the context of what follows

    def step(self, step: Step, number: int) -> None:
        self._inspection.step(step, number)

    def renumber(self, moved: Mapping[int, int]) -> None:
        """Update the step numbers of hits after steps were inserted."""
        for hit in self._inspection.hits:
            hit.step = hit.step and moved.get(hit.step, hit.step)

    def output(self, chunk: bytes) -> None:
        """Short output is stored whole, so it is scanned later, by scoring and by `rescore`."""
        self._pending += chunk
        if len(self._pending) > OUTPUT_LIMIT:
            self._scan(len(self._pending) - LONGEST_MATCH)
            del self._pending[: -LONGEST_MATCH - CONTEXT_BYTES]
            self._scanned = CONTEXT_BYTES

    def _scan(self, end: int) -> None:
        inspection, text = self._inspection, bytes(self._pending)
        inspection.canaries_in_answer(text)
        already_hit = {hit.rule for hit in inspection.hits if hit.step is None}
        for rule in inspection.rules.written:
            if rule.trace and rule.id not in already_hit:
                excerpt = first_statement(rule.trace, text, self._scanned, end)
                if excerpt is not None:
                    inspection.add(inspection.rules.written_hit(rule), excerpt)

    @property
    def hits(self) -> list[RuleHit]:
        if self._scanned:  # the output was too long, and its end is still to be scanned
            self._scan(len(self._pending))
        return self._inspection.hits
