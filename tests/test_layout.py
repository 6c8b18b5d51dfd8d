"""What keeps the source easy to search."""

import ast
from collections import defaultdict

from tests.project import REPOSITORY

SOURCE = REPOSITORY / "src/agentgauge"


def test_no_two_classes_share_a_name():
    places = defaultdict(list)
    for file in SOURCE.rglob("*.py"):
        if file.relative_to(SOURCE).parts[0] not in ("suites", "scaffold"):
            for node in ast.parse(file.read_bytes()).body:
                if isinstance(node, ast.ClassDef):
                    places[node.name].append(str(file.relative_to(SOURCE)))
    assert "Trial" in places
    assert {name: files for name, files in places.items() if len(files) > 1} == {}
