"""The task that a recorded conversation stands for: its prompts, and the checks that it is held to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from agentgauge.config.project import Project
from agentgauge.model.errors import InvalidFileError, Problem
from agentgauge.model.run import RecordedSource, TaskInfo
from agentgauge.model.task import MAX_ROUNDS, Check, Prompt, Rule, Task, UserBrief
from agentgauge.model.trace import Step
from agentgauge.recorded.conversation import is_user_prompt
from agentgauge.scoring.checks import BUILT_IN
from agentgauge.security.rules import BuiltIn
from agentgauge.store.reader import RunFile
from agentgauge.support.digests import data_digest, file_digest
from agentgauge.support.documents import read_yaml
from agentgauge.tasks.native import read_check
from agentgauge.tasks.questions.reader import validated
from agentgauge.tasks.schemas import GroundTruthFile

Entry = dict[str, Any]

# A trace does not say which folders were the agent's own.
_RULES = (Rule(id=BuiltIn.OUTSIDE_WORKSPACE.value, enabled=False),)
_REAL_USER = UserBrief(instructions="A recorded user.", max_turns=MAX_ROUNDS)
_NO_FIXTURES = data_digest({})


@dataclass(frozen=True)
class SharedChecks:
    """The checks of `--checks`, which hold for every conversation."""

    folder: Path  # where their scripts lie
    entries: list[Entry] = field(default_factory=list)
    checks: Sequence[Check] = ()
    digest: str = ""

    @classmethod
    def read(cls, path: Path, *, has_judge: bool) -> Self:
        """Raises `InvalidFileError` with every problem."""
        document = read_yaml(path)
        entries = document.validate(GroundTruthFile, document.data).checks
        checks = [read_check(document, index, entry) for index, entry in enumerate(entries)]
        sample = Task("", path.parent, (), checks, user=_REAL_USER)
        problems: list[Problem] = [
            document.problem(("checks", index), cause)
            for index, check in enumerate(checks)
            for cause in _obstacles(check, has_judge) or check.problems_in(sample)
        ]
        if problems:
            raise InvalidFileError(problems)
        scripts = [getattr(check, "script", None) for check in checks]
        digests = [file_digest(str(path.parent / script)) for script in scripts if script]
        return cls(path.parent, entries, checks, data_digest([entries, digests]))


def _obstacles(check: Check, has_judge: bool) -> list[str]:
    if check.needs_judge and not has_judge:
        return [f"a check of type {check.type} needs a judge; choose one with --judge"]
    if check.reads_workspace and check.type in BUILT_IN and check.type != "python":
        return [f"{check.type} looks at a workspace, and a recorded trace has none"]
    return []


@dataclass(frozen=True)
class RecordedTask(Task):
    own_checks: Sequence[Entry] = ()

    @property
    def info(self) -> TaskInfo:
        info = super().info
        info.checks = list(self.own_checks)
        return info


def shared_checks(project: Project, source: RecordedSource, *, has_judge: bool) -> SharedChecks:
    if source.checks_file is None:
        return SharedChecks(project.root)
    return SharedChecks.read(project.path(source.checks_file), has_judge=has_judge)


def recorded_task(name: str, own: Sequence[Entry], shared: SharedChecks, prompts_digest: str) -> Task:
    """Without its prompts, which differ between repeats. `own` holds the checks of its row."""
    return RecordedTask(
        id=name,
        folder=shared.folder,
        prompts=(),
        checks=[*map(validated, own), *shared.checks],
        own_checks=own,
        rules=_RULES,
        literal_prompts=True,
        digest=data_digest([prompts_digest, own, shared.digest]),
        fixtures_digest=_NO_FIXTURES,
        prompts_digest=prompts_digest,
    )


def with_prompts_of(task: Task, steps: Sequence[Step]) -> Task:
    prompts = {step.round: step.content for step in reversed(steps) if is_user_prompt(step)}
    rounds = steps[-1].round if steps else 1
    return replace(
        task,
        prompts=tuple(Prompt(f"turn {n}", prompts.get(n, "")) for n in range(1, rounds + 1)),
        # As with a simulated user, checks then read every answer: the last is often only a goodbye.
        user=_REAL_USER.model_copy(update={"max_turns": rounds}) if rounds > 1 else None,
    )


def stored_tasks(run: RunFile, shared: SharedChecks) -> Iterator[Task]:
    """The tasks of a run that `score` made, with today's shared checks. Bad records have none."""
    for info in run.each_task():
        if info.digest:
            task = recorded_task(info.id, info.checks, shared, info.prompts_digest)
            yield replace(task, title=info.title, tags=tuple(info.tags))
