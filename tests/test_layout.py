"""The source stays easy to search, and docs/architecture.md stays true."""

import ast
import re
import tomllib
from collections import defaultdict

from tests.project import REPOSITORY

SOURCE = REPOSITORY / "src/agentgauge"
ARCHITECTURE = (REPOSITORY / "docs/architecture.md").read_text(encoding="utf-8")


def test_no_two_classes_share_a_name():
    places = defaultdict(list)
    for file in SOURCE.rglob("*.py"):
        if file.relative_to(SOURCE).parts[0] not in ("suites", "scaffold"):
            for node in ast.parse(file.read_bytes()).body:
                if isinstance(node, ast.ClassDef):
                    places[node.name].append(str(file.relative_to(SOURCE)))
    assert "Trial" in places
    assert {name: files for name, files in places.items() if len(files) > 1} == {}


def test_the_table_of_packages_is_the_import_contract_and_names_every_package():
    table = ARCHITECTURE.partition("## Packages")[2].partition("\n## ")[0]
    rows = [set(re.findall(r"`(\w+)", cell)) for cell in re.findall(r"(?m)^\| (`[^|]+)", table)]
    contract = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["tool"]["importlinter"][
        "contracts"
    ][0]
    assert rows == [set(layer.split(" | ")) for layer in reversed(contract["layers"])]
    packages = {path.parent.name for path in SOURCE.glob("*/__init__.py")}
    assert set().union(*rows) == packages | {path.stem for path in SOURCE.glob("[!_]*.py")}


def test_every_path_in_the_architecture_page_exists():
    paths = re.findall(r"`([\w/.]+(?:/|\.py|\.po))`", ARCHITECTURE)
    assert len(paths) > 50
    assert [path for path in paths if not ((SOURCE / path).exists() or (REPOSITORY / path).exists())] == []


def test_make_quick_names_tests_that_exist():
    names = re.search(r"QUICK := (.*?)\n\n", (REPOSITORY / "Makefile").read_text(), re.S)[1].replace("\\", "")
    assert [name for name in names.split() if not (REPOSITORY / "tests" / name).exists()] == []
