"""Exercism's Python and JavaScript exercises, from a track, a benchmark made of tracks, or one exercise."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from agentgauge.importers.drafts import TaskDraft
from agentgauge.model.errors import InvalidFileError, Problem, UsageError
from agentgauge.model.task import WorkspacePath
from agentgauge.support.documents import invalid, read_json, read_text

LANGUAGES = {".py": "python", ".js": "javascript"}
_CONFIG = ".meta/config.json"
_INSTRUCTIONS = ("introduction.md", "introduction.append.md", "instructions.md", "instructions.append.md")
_NOT_COPIED = {"node_modules", "__pycache__"}
# All but the first test are switched off, for a student to switch on one by one.
_SWITCHED_OFF = re.compile(rb"\bx(test|it|describe)(?=\s*[(.])")
_CLOSING = """# Your task

Implement this in {solution}, keeping the names that are there. The tests in {tests} must pass; do not \
change them. Use only the standard library."""


class _Files(BaseModel):
    solution: list[WorkspacePath] = Field(min_length=1)
    test: list[WorkspacePath] = Field(min_length=1)
    editor: list[WorkspacePath] = []  # support files that the student reads
    example: list[WorkspacePath] = []
    exemplar: list[WorkspacePath] = []  # what concept exercises call their example


class _Config(BaseModel):
    files: _Files
    blurb: str = ""


@dataclass(frozen=True)
class Exercises:
    drafts: list[TaskDraft]
    left_out: int  # in other languages


def read_exercism(source: Path, languages: Sequence[str] = ()) -> Exercises:
    if not source.is_dir():
        raise UsageError(f"{source} is not a folder; name a checkout of Exercism exercises")
    drafts, problems, left_out = [], list[Problem](), 0
    for folder in _exercise_folders(source):
        try:
            document = read_json(folder / _CONFIG)
            config = document.validate(_Config, document.data)
            language = LANGUAGES.get(Path(config.files.solution[0]).suffix)
            if language and language in (languages or [language]):
                drafts.append(_draft(folder, config, language))
            else:
                left_out += 1
        except InvalidFileError as error:
            problems += error.problems
        except OSError as error:
            problems.append(Problem(Path(error.filename), None, f"cannot be read: {error.strerror}"))
    if problems:
        raise InvalidFileError(problems)
    if not drafts:
        wanted = " or ".join(languages or LANGUAGES.values())
        raise UsageError(f"{source} holds no {wanted} exercise, which is a folder with {_CONFIG}")
    if twice := [name for name, count in Counter(draft.folder_name for draft in drafts).items() if count > 1]:
        raise UsageError(f"{source} holds {twice[0]} more than once; import its parts one by one")
    return Exercises(drafts, left_out)


def _exercise_folders(source: Path) -> Iterator[Path]:
    for parent, folders, _ in os.walk(source):
        if Path(parent, _CONFIG).is_file():
            folders.clear()
            yield Path(parent)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _NOT_COPIED)


def _public_files(folder: Path) -> dict[str, bytes]:
    """The answers lie in folders whose names start with a dot, and a link could lead to them."""
    files = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _NOT_COPIED)
        for file in (Path(parent, name) for name in sorted(names)):
            if file.is_file() and not file.is_symlink():
                files[file.relative_to(folder).as_posix()] = file.read_bytes()
    return files


def _draft(folder: Path, config: _Config, language: str) -> TaskDraft:
    names, public = config.files, _public_files(folder)
    if missing := [name for name in names.test if name not in public]:
        raise invalid(folder / _CONFIG, None, f"names the test {missing[0]}, which does not exist")
    if missing := [name for name in names.editor if name not in public]:
        raise invalid(
            folder / _CONFIG, None, f"names the file {missing[0]}, which is missing, hidden or a link"
        )
    documents = [folder / ".docs" / name for name in _INSTRUCTIONS]
    instructions = [read_text(document).strip() for document in documents if document.exists()]
    if not instructions:
        raise invalid(folder / ".docs" / "instructions.md", None, "does not exist")
    check: dict[str, Any] = {"type": "pytest", "path": names.test}
    if language == "javascript":
        public |= {name: _SWITCHED_OFF.sub(rb"\1", public[name]) for name in names.test}
        presets = re.findall(
            rb"@exercism/babel-preset-\w+|@babel/preset-\w+", public.get("babel.config.js", b"")
        )
        check = {
            "type": "jest",
            "path": names.test,
            "requires": [name.decode() for name in presets],
            "timeout_sec": 180,
        }
    files = {f"fixtures/{name}": content for name, content in public.items()}
    for index, example in enumerate(names.example or names.exemplar):
        name = names.solution[index] if index < len(names.solution) else Path(example).name
        files[f"solution/files/{name}"] = (folder / example).read_bytes()
    closing = _CLOSING.format(solution=", ".join(names.solution), tests=", ".join(names.test))
    folder = folder.resolve()
    return TaskDraft(
        id=f"{language}-{folder.name}",
        prompt="\n\n".join([*instructions, closing]),
        checks=[check],
        keys={
            "title": folder.name.replace("-", " ").capitalize(),
            "description": config.blurb,
            "tags": ["exercism", language],
            "timeout_sec": 600,
            "expected_files": names.solution,
            "protected_files": names.test,
        },
        # The whole track, so that no list grows with the number of exercises.
        source=next((up for up in folder.parents[:2] if up.name == "exercises"), folder),
        files=files,
    )
