import ast
import runpy
from pathlib import Path

import pytest

from app.importing import page_count, parse_tags
from app.shelves import add_book, tag_filters


def test_no_warning_is_left():
    warnings_in = runpy.run_path("tools/lint.py")["warnings_in"]
    assert [found for path in Path("app").glob("*.py") for found in warnings_in(ast.parse(path.read_bytes()))] == []


def test_add_book():
    assert [add_book("a"), add_book("b")] == [["a"], ["b"]]
    shelf = []
    assert add_book("c", shelf) is shelf
    assert shelf == ["c"]


def test_tag_filters():
    assert [has({"tags": ["sea"]}) for has in tag_filters(["sea", "sky"])] == [True, False]


def test_page_count():
    class Unreadable(dict):
        def __getitem__(self, key, *default):
            raise OSError("the disk is gone")

        get = __getitem__

    assert [page_count(book) for book in ({"pages": "12"}, {}, {"pages": None}, {"pages": "many"})] == [12, None, None, None]
    with pytest.raises(OSError):
        page_count(Unreadable(pages=1))


def test_parse_tags():
    assert parse_tags("['sea', 'whales']") == ["sea", "whales"]
    for text in ("[str(1)]", "['open", "42"):
        with pytest.raises(ValueError):
            parse_tags(text)
