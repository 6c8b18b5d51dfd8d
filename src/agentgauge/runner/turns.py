"""The placeholders of a round, and the files that some of them stand for."""

import contextlib
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.task import Prompt
from agentgauge.model.text import fill
from agentgauge.support.untrusted_files import open_folder, write_inside

_VIEW = "task"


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
            Failure.AGENT_ERROR, f"the task's folder in the sandbox is spoiled: {error}"
        ) from None


class Round:
    def __init__(
        self, prompt: Prompt, placeholders: Mapping[str, str], variables: Mapping[str, str], view: TaskView
    ) -> None:
        self.round = len(view.prompts) + 1
        self._view = view
        self._values = {
            **placeholders,
            "round": str(self.round),
            "task_dir": str(view.path),
            "prompt_file": f"{view.path}/{prompt.name}",
        }
        self.prompt = self._values["prompt"] = fill(prompt.text, self._values, variables)
        view.prompts.append(Prompt(prompt.name, self.prompt))
        self._show_what_is_named(prompt.text)

    def fill(self, text: str) -> str:
        if "{" not in text:
            return text
        self._show_what_is_named(text)
        return fill(text, self._values)

    def _show_what_is_named(self, text: str) -> None:
        if "{task_dir}" in text:
            self._view.show_fixtures()
        if "{task_dir}" in text or "{prompt_file}" in text:
            self._view.show_prompts()
