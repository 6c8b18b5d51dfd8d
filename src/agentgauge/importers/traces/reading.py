"""Reads the conversations in a file of traces, or the one of a stored trial."""

import contextlib
from pathlib import Path

from agentgauge.importers.traces.mocks import restore_replies
from agentgauge.model.errors import InvalidFileError, Problem
from agentgauge.model.trace import Step, StepKind
from agentgauge.model.trial import Trial
from agentgauge.recorded.conversation import Transcript
from agentgauge.recorded.index import TraceIndex
from agentgauge.store.reader import RunFile
from agentgauge.support.documents import invalid
from agentgauge.support.loose_json import text_of


def read_trial(run: RunFile, trial: Trial) -> Transcript:
    steps = list(run.steps(trial))
    if any(step.proxy_action for step in steps) and (recording := run.recording(trial)):
        restore_replies(steps, recording)
    answered = {step.round for step in steps if step.kind is StepKind.OUTPUT}
    printed = [
        Step(kind=StepKind.OUTPUT, content=answer, round=number)
        for number, answer in enumerate(run.remains(trial).answers, 1)
        if number not in answered and answer.strip()
    ]
    return Transcript(sorted([*steps, *printed], key=lambda step: step.round))


def read_file(path: Path) -> list[Transcript]:
    """Unlike `score`, it refuses the file for any part that it cannot read."""
    conversations = []
    with contextlib.closing(TraceIndex([path])) as index:
        for entry in index.entries():
            if isinstance(found := index.load(entry), Problem):
                raise InvalidFileError([found])
            conversation = found[0]
            if broken := next((step for step in conversation.steps if hasattr(step, "unreadable")), None):
                cause = f"not chat messages, ATIF or a trace: {getattr(broken, 'unreadable', '')}"
                raise invalid(
                    path, entry.line, f"{cause}, in {text_of(broken.input or broken.content)[:200]}"
                )
            conversation.steps = [step for step in conversation.steps if not hasattr(step, "subagent")]
            conversations.append(conversation)
    if not conversations:
        raise invalid(path, 1, "the file is empty")
    return conversations
