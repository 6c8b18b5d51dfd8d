"""The choices that shape a run."""

import os
from typing import Any, Self

from pydantic import Field, ValidationError

from agentgauge.config.schemas import MAX_CONCURRENCY
from agentgauge.model.base import Seconds, TextList, Written
from agentgauge.model.errors import UsageError
from agentgauge.model.settings import Language, SandboxKind
from agentgauge.support.validation import explain

MAX_REPEAT = 1_000_000


class Choices(Written):
    """What a command line or a caller chose."""

    @classmethod
    def of(cls, **choices: Any) -> Self:
        """Like the constructor, but raises `UsageError`. None and empty lists count as not given."""
        given = {key: list(value) if isinstance(value, tuple) else value for key, value in choices.items()}
        try:
            return cls.model_validate(
                {
                    key: os.fspath(value) if isinstance(value, os.PathLike) else value
                    for key, value in given.items()
                    if value != []
                }
            )
        except ValidationError as error:
            raise UsageError("\n".join(cause for _, cause in explain(error, cls))) from None


class RunOptions(Choices):
    """Paths start from the project's root. What is left unset comes from the config, else is the default."""

    suite: str | None = None
    tasks: TextList = []
    tags: TextList = []
    repeat: int = Field(default=1, ge=1, le=MAX_REPEAT)
    concurrency: int = Field(default=4, ge=1, le=MAX_CONCURRENCY)
    timeout: Seconds | None = None
    model: str | None = None
    provider: str | None = None
    judge: str | None = None
    sandbox: SandboxKind | None = None
    keep: bool = False
    dry_run: bool = False
    label: str | None = None
    budget_usd: float | None = Field(default=None, gt=0)
    fail_under: float | None = Field(default=None, ge=0, le=100)
    ray: str | None = None
    lang: Language | None = None
    history: str | None = None
    junit: str | None = None
    otlp: str | None = None
    """A file, or the URL of a collector."""
    hidden: TextList = []
    """More files that agents must not read, such as a baseline."""
