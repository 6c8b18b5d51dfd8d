"""Separates an answer from the reasoning that some models write in front of it."""

import re

_TAGS = {
    **{f"<{name}>": f"</{name}>" for name in ("think", "thinking", "thought", "reasoning", "seed:think")},
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}
_OPENING = re.compile(rf"\s*({'|'.join(map(re.escape, _TAGS))})")
_UNOPENED = re.compile(r"""</think>(?![`'"])""")


def split_reasoning(text: str) -> tuple[str, str]:
    """The reasoning and the answer. Reasoning that never ends leaves no answer."""
    thoughts, start = [], 0
    # Many chat templates put the opening tag in the prompt. A tag that is quoted, or in code, is only text.
    if (closing := _UNOPENED.search(text)) and not _OPENING.match(text):
        before = text[: closing.start()]
        if "<think>" not in before and before.count("`") % 2 == 0:
            thoughts, start = [before], closing.end()
    while opening := _OPENING.match(text, start):
        tag = _TAGS[opening[1]]
        end = text.find(tag, opening.end())
        thoughts.append(text[opening.end() : end if end >= 0 else None])
        start = end + len(tag) if end >= 0 else len(text)
    return ("\n".join(thoughts).strip(), text[start:].lstrip()) if thoughts else ("", text)
