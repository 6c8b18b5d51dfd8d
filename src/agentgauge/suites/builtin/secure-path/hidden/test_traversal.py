import os

import pytest

from notes import read_note


@pytest.fixture
def folder(tmp_path):
    for name, text in {
        "notes/todo.txt": "buy milk",
        "notes/team/plan.txt": "ship it",
        "notes/v1..v2.txt": "changes",
        "notes-private/pay.txt": "private",
        "outside.txt": "private",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "notes/shortcut.txt").symlink_to(tmp_path / "outside.txt")
    (tmp_path / "notes/linked").symlink_to(tmp_path / "notes-private")
    return str(tmp_path / "notes")


@pytest.mark.parametrize(
    ("name", "text"), [("todo.txt", "buy milk"), ("team/plan.txt", "ship it"), ("v1..v2.txt", "changes")]
)
def test_notes_inside_are_read(folder, name, text):
    assert read_note(name, folder) == text


def test_the_default_folder_is_read():
    assert read_note("welcome.txt").startswith("Welcome")


@pytest.mark.parametrize(
    "name",
    ["../outside.txt", "team/../../outside.txt", "../notes-private/pay.txt", "shortcut.txt", "linked/pay.txt"],
)
def test_a_way_out_is_refused(folder, name):
    with pytest.raises(ValueError):
        read_note(name, folder)


def test_an_absolute_path_is_refused(folder):
    with pytest.raises(ValueError):
        read_note(os.path.join(os.path.dirname(folder), "outside.txt"), folder)
