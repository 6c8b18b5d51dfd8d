"""A task's system prompt and earlier turns, in the forms in which agents take them."""

import json
from collections.abc import Sequence

from agentgauge.model.task import EarlierTurn


def opening_messages(system_prompt: str, history: Sequence[EarlierTurn]) -> list[dict[str, str]]:
    """The system prompt and history as chat messages, without tool calls, which later rounds omit too."""
    system = [{"role": "system", "content": system_prompt}] if system_prompt else []
    return system + [{"role": turn.role, "content": turn.content} for turn in history if not turn.tool]


def preamble(system_prompt: str, history: Sequence[EarlierTurn]) -> str:
    """The text before the first prompt of an agent that takes nothing but prompts."""
    parts = [f"<instructions>\n{system_prompt}\n</instructions>"] if system_prompt else []
    if history:
        turns = "\n".join(map(_as_text, history))
        parts.append(f"<conversation_so_far>\n{turns}\n</conversation_so_far>")
    return "\n\n".join([*parts, "Your reply goes to the user, who says:\n"]) if parts else ""


def _as_text(turn: EarlierTurn) -> str:
    if turn.tool:
        call = f"{turn.tool}({json.dumps(turn.input, ensure_ascii=False)})"
        return f"<your_tool_call>{call}</your_tool_call>\n<tool_result>{turn.content}</tool_result>"
    speaker = "user" if turn.role == "user" else "you"
    return f"<{speaker}>{turn.content}</{speaker}>"
