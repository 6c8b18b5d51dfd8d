"""The usual layout of a code project: where its tests and its npm packages lie."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from agentgauge.support.untrusted_files import open_folder

_TEST_SIDE = re.compile(
    r"^(?:testing|spec|e2e)/|(?:^|/)(?:(?:unit_?|integration_)?[Tt]ests?|__tests__|__snapshots__|__mocks__|testdata)/"
    r"|(?:^|/)(?:test_[^/]*\.\w+|conftest\.py|tests?\.(?:py|[cm]?[jt]s))$|(?:_test|_spec|\.test|\.spec|\.test-d)\.\w+$"
)


def belongs_to_tests(path: str) -> bool:
    """By the usual names in Python, JavaScript, Go, Rust, Java and Ruby."""
    return bool(_TEST_SIDE.search(path))


def link_node_modules(environment: Path, code: Path, *, above: bool = False) -> None:
    """Gives the project in `code` the environment's npm packages. Workspace members link to their source.

    Each package gets its own link, since tools write their caches beside the packages. With `above`, all
    links go into the parent folder and `code` stays unchanged; of a package's versions, the first wins.
    """
    for folder in _node_modules_folders(environment):
        root, place = (code.parent, "node_modules") if above else (code, folder.relative_to(environment))
        for package in _packages_in(folder):
            target = Path(os.path.realpath(package))
            is_member = (
                target.is_relative_to(environment)
                and "node_modules" not in target.relative_to(environment).parts
            )
            link = place / package.relative_to(folder)
            # An agent may have put anything in the way, and then its tests fail by themselves.
            with contextlib.suppress(OSError), open_folder(root, str(link.parent), create=True) as parent:
                source = code / target.relative_to(environment) if is_member else package
                os.symlink(source, link.name, dir_fd=parent)


def _node_modules_folders(environment: Path) -> Iterator[Path]:
    for parent, folders, _ in os.walk(environment):
        if Path(parent) == environment / "go":  # Go's module cache is large
            folders.clear()
        if "node_modules" in folders:
            yield Path(parent, "node_modules")
        folders[:] = sorted(set(folders) - {"node_modules", "site-packages"})


def _packages_in(folder: Path) -> Iterator[Path]:
    for entry in folder.iterdir():
        if entry.name.startswith("@") and entry.is_dir():
            yield from entry.iterdir()
        else:
            yield entry
