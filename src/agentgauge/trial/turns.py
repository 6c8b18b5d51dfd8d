"""Who speaks next, the placeholders of a round, and the files that some of them stand for."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.task import Prompt, Task
from agentgauge.model.text import fill
from agentgauge.support.untrusted_files import open_folder, write_inside

MESSAGES = "{messages}"  # a placeholder only as a whole value, since scripts have variables of that name
_VIEW = "task"
_NOT_PLAYED = "[The user is not played for a scripted agent.]"


class Speaker(Protocol):
    """The agent's counterpart in a conversation. It thinks off the agent's clock."""

    @property
    def max_rounds(self) -> int: ...

    async def next_prompt(self, prompts: Sequence[str], answers: Sequence[str]) -> Prompt | None:
        """What to say after the prompts and answers so far, or None to end the conversation."""


class PromptList:
    """A speaker who reads out the task's prompts, whatever the agent answers."""

    def __init__(self, prompts: Sequence[Prompt]) -> None:
        self.max_rounds = len(prompts)
        self._prompts = prompts

    async def next_prompt(self, prompts: Sequence[str], answers: Sequence[str]) -> Prompt | None:
        return self._prompts[len(answers)] if len(answers) < self.max_rounds else None


def stand_in_for_user(task: Task, solution: Path | None) -> PromptList:
    """For an agent that does not listen: the task's prompts, and as many more as the solution has rounds."""
    folders = (path.name.removeprefix("round-") for path in solution.glob("round-*")) if solution else ()
    rounds = min(task.max_rounds, max([1, *(int(name) for name in folders if name.isdecimal())]))
    numbers = range(len(task.prompts) + 1, rounds + 1)
    return PromptList([*task.prompts, *(Prompt(f"user-{number}.txt", _NOT_PLAYED) for number in numbers)])


class TaskView:
    """The public part of a task inside the sandbox. Most agents never ask for it, so it is made on demand."""

    def __init__(self, root: Path, fixtures: Path | None) -> None:
        self.path = root / _VIEW
        self.prompts: list[Prompt] = []
        self._fixtures = fixtures
        self._prompts_shown = 0
        self._fixtures_shown = False

    def show_prompts(self) -> None:
        for name, text in self.prompts[self._prompts_shown :]:
            with _in_agents_folder():
                write_inside(self.path.parent, f"{_VIEW}/{name}", text.encode(errors="replace"))
        self._prompts_shown = len(self.prompts)

    def show_fixtures(self) -> None:
        if self._fixtures_shown:
            return
        self._fixtures_shown = True
        # Copied beside the sandbox and moved in, since the agent may already be at work inside it.
        root = self.path.parent
        draft = root.with_name(f"{root.name}.fixtures")
        if self._fixtures:
            shutil.copytree(self._fixtures, draft, symlinks=True, dirs_exist_ok=True)
            draft.chmod(0o755)
        else:
            draft.mkdir(exist_ok=True)
        with _in_agents_folder(), open_folder(root, _VIEW, create=True) as view:
            os.rename(draft, "fixtures", dst_dir_fd=view)


@contextlib.contextmanager
def _in_agents_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TrialError(
            Failure.AGENT_ERROR, Reason("the task's folder in the sandbox is spoiled: {error}", error=error)
        ) from None


class Round:
    """One prompt, filled in unless it is `literal`, and the placeholders that go with it.

    `text` is the prompt alone, and `prompt` is what the agent is sent: the `preamble`, then the text.
    """

    def __init__(
        self,
        prompt: Prompt,
        placeholders: Mapping[str, str],
        variables: Mapping[str, str],
        view: TaskView,
        *,
        literal: bool = False,
        preamble: str = "",
        system_prompt: str = "",
        messages: Sequence[dict[str, str]] = (),
    ) -> None:
        self.round = len(view.prompts) + 1
        self._view = view
        self._values = {
            **placeholders,
            "round": str(self.round),
            "task_dir": str(view.path),
            "prompt_file": f"{view.path}/{prompt.name}",
        }
        self.text = prompt.text if literal else fill(prompt.text, self._values, variables)
        self.prompt = preamble + self.text
        self._values |= {"prompt": self.prompt, "system_prompt": system_prompt}
        self._earlier = messages
        view.prompts.append(Prompt(prompt.name, self.prompt))
        if not literal:
            self._show_what_is_named(prompt.text)

    def fill(self, text: str) -> str:
        if "{" not in text:
            return text
        if text == MESSAGES:
            return json.dumps([*self._earlier, {"role": "user", "content": self.text}], ensure_ascii=False)
        self._show_what_is_named(text)
        return fill(text, self._values)

    def _show_what_is_named(self, text: str) -> None:
        if "{task_dir}" in text:
            self._view.show_fixtures()
        if "{task_dir}" in text or "{prompt_file}" in text:
            self._view.show_prompts()
