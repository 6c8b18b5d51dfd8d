"""The usual layout of a code project: where its tests and its npm packages lie."""

import os
import re
from pathlib import Path

_TEST_SIDE = re.compile(
    r"^(?:testing|spec|e2e)/|(?:^|/)(?:(?:unit_?|integration_)?[Tt]ests?|__tests__|__snapshots__|__mocks__|testdata)/"
    r"|(?:^|/)(?:test_[^/]*\.\w+|conftest\.py|tests?\.(?:py|[cm]?[jt]s))$|(?:_test|_spec|\.test|\.spec|\.test-d)\.\w+$"
)


def belongs_to_tests(path: str) -> bool:
    """By the usual names in Python, JavaScript, Go, Rust, Java and Ruby."""
    return bool(_TEST_SIDE.search(path))


def link_node_modules(environment: Path, folder: Path) -> None:
    """A link for each package and not one for all, since tools write their caches beside the packages."""
    if (packages := environment / "node_modules").is_dir():
        (folder / "node_modules").mkdir()
        for name in os.listdir(packages):
            (folder / "node_modules" / name).symlink_to(packages / name)
