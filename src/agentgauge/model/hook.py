"""The base class of hooks, which run around an agent's rounds."""

from collections.abc import Mapping

from agentgauge.model.process import Box
from agentgauge.model.task import Task


class Hook:
    """Code that runs around the rounds of one trial.

    An exception fails the trial. In `setup`, or where no agent could have avoided it, it is a `task_error`.
    Strings that a method returns replace `$KEY` in later prompts and join the agent's environment.
    Files that it changes are not blamed on the agent.
    """

    keeps_state = False
    """Set it if checks may depend on state outside the workspace, which `rescore` cannot rebuild."""

    def __init__(self, task: Task, box: Box) -> None:
        self.task = task
        self.box = box

    async def setup(self) -> Mapping[str, str] | None:
        return None

    async def after_round(self, number: int, answer: str) -> Mapping[str, str] | None:
        return None

    async def cleanup(self) -> None:
        """Called after scoring, however the trial ended."""
