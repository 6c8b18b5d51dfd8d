"""Splits the words of a command into options and operands."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from agentgauge.security.reading.effects import Data


@dataclass(slots=True)
class CommandOptions:
    flags: set[str] = field(default_factory=set)
    values: list[tuple[str, Data]] = field(default_factory=list)
    operands: list[Data] = field(default_factory=list)

    def has(self, names: str) -> bool:
        return not self.flags.isdisjoint(names.split())

    def of(self, names: str) -> list[Data]:
        wanted = names.split()
        return [value for name, value in self.values if name in wanted]

    @property
    def paths(self) -> list[str]:
        return [operand.text for operand in self.operands if operand.text != "-"]


def _names(text: str, valued: Collection[str]) -> tuple[list[str], str | None]:
    """The options in one word, and any value that is joined to the last of them."""
    if text.startswith("--"):
        name, equals, value = text[2:].partition("=")
        return [name], value if equals else None
    for index in range(1, len(text)):
        if text[index] in valued:
            return list(text[1 : index + 1]), text[index + 1 :] or None
    return list(text[1:]), None


def split(words: Sequence[Data], valued: str = "", *, leading_only: bool = False) -> CommandOptions:
    """`valued` names the options that take a value. With `leading_only`, the first operand ends them."""
    options, takes_value = CommandOptions(), valued.split()
    remaining = iter(words)
    for word in remaining:
        if word.text == "--":
            options.operands += remaining
        elif len(word.text) > 1 and word.text[0] == "-":
            names, value = _names(word.text, takes_value)
            options.flags.update(names)
            if value is not None:
                options.values.append((names[-1], Data(value, word.origins)))
            elif names[-1] in takes_value:
                options.values.append((names[-1], next(remaining, Data())))
        else:
            options.operands += [word, *remaining] if leading_only else [word]
    return options
