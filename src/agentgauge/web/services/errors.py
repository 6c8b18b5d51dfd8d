"""Errors that the console shows in its reader's language."""

from agentgauge.model.errors import UsageError


class Refused(UsageError):
    """`message` is in the catalogue, and `values` fill its braces."""

    def __init__(self, message: str, /, **values: object) -> None:
        super().__init__(message.format_map(values))
        self.message = message
        self.values = values


class NotFound(Refused):
    pass
