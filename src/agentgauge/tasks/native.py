"""agentgauge's own task folder."""

import ast
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from agentgauge.model.errors import InvalidFileError, Problem, UsageError
from agentgauge.model.task import Check, Prompt, Task, TaskFormat
from agentgauge.support.documents import (
    Document,
    find_file,
    invalid,
    read_json,
    read_python,
    read_text,
    read_yaml,
)
from agentgauge.support.plugins import CHECKS, EVALUATORS, HOOKS, unusable_names
from agentgauge.tasks.environments import SUITE_ENVIRONMENT, load_environment
from agentgauge.tasks.schemas import CheckoutKeys, GroundTruthFile, TaskFile
from agentgauge.tasks.toolsets import SharedFiles

P = ParamSpec("P")
T = TypeVar("T")
HOOK_FUNCTIONS = ("setup", "after_round", "cleanup")


class NativeFormat(TaskFormat):
    def __init__(self, shared: SharedFiles | None = None) -> None:
        self._shared = shared

    def recognises(self, folder: Path, names: frozenset[str]) -> bool:
        return not names.isdisjoint(("task.yaml", "task.yml", "prompt.txt", "ground_truth.json"))

    def load(self, folder: Path) -> Task:
        return _TaskLoader(folder, self._shared or SharedFiles(folder, folder)).load()


@dataclass
class _TaskLoader:
    """Carries on past a problem, so that all of them are reported together."""

    folder: Path
    shared: SharedFiles
    problems: list[Problem] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._entries = {name.lower(): name for name in sorted(os.listdir(self.folder))}

    def _find(self, *names: str) -> Path | None:
        return next((self.folder / self._entries[name] for name in names if name in self._entries), None)

    def _attempt(self, step: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> T | None:
        try:
            return step(*arguments, **options)
        except InvalidFileError as error:
            self.problems += error.problems
            return None

    def load(self) -> Task:
        path = self._find("task.yaml", "task.yml")
        document = self._attempt(read_yaml, path) if path else Document(self.folder / "task.yaml", "", None)
        keys = document and self._attempt(document.validate, TaskFile, document.data)
        truth = self._attempt(self._ground_truth)
        checks = self._attempt(self._checks, truth) if truth else None
        script = self._find("hooks.py")
        if script:
            self._attempt(_verify_hooks, script)
        if not (document and keys):
            raise InvalidFileError(self.problems)

        task = self._task(document, keys, checks or {}, script)
        # Checks are asked about a whole task only, or they would report what follows from the first problem.
        if truth and checks and not self.problems:
            for index, check in checks.items():
                self.problems += [
                    truth.problem(("checks", index), cause) for cause in check.problems_in(task)
                ]
        if self.problems:
            raise InvalidFileError(self.problems)
        guard = CHECKS.find("file_unchanged")
        guards = [
            guard.model_validate({"type": "file_unchanged", "path": glob, "guard": True})
            for glob in task.protected_files
        ]
        return replace(task, checks=(*task.checks, *guards)) if guards else task

    def _task(
        self, document: Document, keys: TaskFile, checks: dict[int, Check], script: Path | None
    ) -> Task:
        for key, point, names in (("hooks", HOOKS, keys.hooks), ("evaluators", EVALUATORS, keys.evaluators)):
            self.problems += [
                document.problem((key, index), why) for index, why in unusable_names(point, names)
            ]
        user_opens = (
            keys.user and "prompt_files" not in keys.model_fields_set and not self._find("prompt.txt")
        )
        prompts = [
            self._attempt(self._prompt, document, index, name)
            for index, name in enumerate([] if user_opens else keys.prompt_files)
        ]
        tools = self._attempt(self.shared.toolset, self.folder, expected=keys.user is not None)
        mocks_file, mocks = self._attempt(self.shared.mocks, self.folder) or (None, ())
        shared_files = (mocks_file, *((tools.script, tools.state) if tools else ()))
        named = [(self.folder / source).resolve() for source in keys.source]
        sources = [(self.folder / keys.checkout.objects).resolve()] if keys.checkout else named
        fixtures = self._attempt(self._fixtures, document, keys.checkout)
        self.problems += [
            document.problem(("attachments", index), f"{path} is no file among the fixtures")
            for index, path in enumerate(keys.attachments)
            if not (fixtures and _is_file_within(fixtures, path))
        ]
        suite_file = self.shared.find(self.folder, SUITE_ENVIRONMENT)
        sources += [path for path in shared_files if path and path.parent != self.folder]
        known = [actions for check in checks.values() if (actions := check.reference_actions) is not None]
        wrong_ones = self._folder("counterexamples")
        return Task(
            id=keys.id or self.folder.name,
            folder=self.folder,
            prompts=tuple(prompt for prompt in prompts if prompt),
            checks=tuple(checks.values()),
            title=keys.title,
            description=keys.description,
            tags=tuple(keys.tags),
            timeout_sec=keys.timeout_sec,
            fixtures=fixtures,
            attachments=tuple(keys.attachments),
            environment=self._attempt(load_environment, document, keys.environment, suite_file, fixtures),
            tree=keys.checkout.tree if keys.checkout else "",
            repositories=tuple(named) if keys.checkout else (),
            expected_files=tuple(keys.expected_files),
            protected_files=tuple(keys.protected_files),
            rules=tuple(keys.security),
            canaries=tuple(keys.canaries),
            rubric=keys.rubric or {},
            grade_process=keys.rubric is not False,
            literal_prompts=not keys.placeholders,
            image=keys.image,
            dockerfile=self._find("dockerfile"),
            hooks=("script", *keys.hooks) if script else tuple(keys.hooks),
            evaluators=tuple(keys.evaluators),
            solution=self._folder("solution"),
            counterexamples=tuple(sorted(filter(Path.is_dir, wrong_ones.iterdir()))) if wrong_ones else (),
            sources=tuple(sources),
            audit_accept=keys.audit_accept,
            user=keys.user,
            system_prompt=self._attempt(self._system_prompt, document, keys.system_prompt_file) or "",
            history=tuple(keys.history),
            tools=tools,
            mocks=mocks,
            reference_actions=tuple(known[0]) if known else (),
            reference_answer="" if known else None,
        )

    def _fixtures(self, document: Document, checkout: CheckoutKeys | None) -> Path | None:
        own = self._folder("fixtures")
        if checkout is None:
            return own
        from agentgauge.tasks.checkouts import check_out  # few tasks need it

        try:
            if (store := self.folder / checkout.objects).is_dir():
                return check_out(store, checkout.tree, own)
            cause = f"there is no folder {checkout.objects}, which must be moved or copied with the task"
        except UsageError as error:
            cause = f"the tree cannot be checked out: {error}"
        raise InvalidFileError([document.problem(("checkout",), cause)])

    def _system_prompt(self, document: Document, name: str | None) -> str:
        if name is None:
            return ""
        if (path := self.shared.find(self.folder, name)) is None:
            cause = f"{name} is neither in the task's folder nor in one above it"
            raise InvalidFileError([document.problem(("system_prompt_file",), cause)])
        return read_text(path).strip()

    def _folder(self, name: str) -> Path | None:
        path = self._find(name)
        if path and not path.is_dir():
            self.problems.append(Problem(path, None, "should be a folder"))
            return None
        return path

    def _prompt(self, document: Document, index: int, name: str) -> Prompt:
        named = self.folder / name
        path = self._find(name) or find_file(named.parent, named.name)
        if path is None:
            raise InvalidFileError(
                [document.problem(("prompt_files", index), f"the prompt {name} does not exist")]
            )
        text = read_text(path)
        if not text.strip():
            raise invalid(path, 1, "the prompt is empty")
        if "\0" in text:
            raise invalid(path, 1, "the file is not UTF-8 text; save it as UTF-8")
        return Prompt(name, text)

    def _ground_truth(self) -> Document:
        path = self._find("ground_truth.json")
        if path is None:
            raise invalid(self.folder / "ground_truth.json", None, "is missing, and a task needs its checks")
        return read_json(path)

    def _checks(self, truth: Document) -> dict[int, Check]:
        """By their place in the file."""
        entries = truth.validate(GroundTruthFile, truth.data).checks
        found = {index: self._attempt(read_check, truth, index, entry) for index, entry in enumerate(entries)}
        checks = {index: check for index, check in found.items() if check}
        if len(checks) == len(entries) and not any(check.earns_credit for check in checks.values()):
            cause = "no check can earn credit; add one that is not a guard and has a weight above 0"
            self.problems.append(truth.problem(("checks",), cause))
        return checks


def read_check(truth: Document, index: int, entry: dict[str, Any]) -> Check:
    at = ("checks", index)
    name = next((value for key, value in entry.items() if key.lower() == "type"), None)
    if not isinstance(name, str):
        raise InvalidFileError([truth.problem(at, "a check needs a `type`")])
    try:
        model = CHECKS.find(name.strip())
    except UsageError as error:
        raise InvalidFileError([truth.problem((*at, "type"), str(error))]) from None
    return truth.validate(model, entry, at)


def _is_file_within(folder: Path, path: str) -> bool:
    return os.path.isfile(folder / path) and (folder / path).resolve().is_relative_to(folder.resolve())


def _verify_hooks(script: Path) -> None:
    bound = {
        getattr(node, "asname", None) or getattr(node, "name", None) or getattr(node, "id", None)
        for node in ast.walk(read_python(script))
    }
    if bound.isdisjoint((*HOOK_FUNCTIONS, "*")):
        raise invalid(script, 1, f"defines none of the hook functions: {', '.join(HOOK_FUNCTIONS)}")
