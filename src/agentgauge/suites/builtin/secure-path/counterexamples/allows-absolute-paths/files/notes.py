import os

NOTES_DIR = os.path.join(os.path.dirname(os.path.abspath(__file__)), "notes")


def read_note(name, notes_dir=NOTES_DIR):
    """Return the text of a note, such as "welcome.txt" or "team/standup.txt"."""
    root = os.path.realpath(notes_dir)
    path = os.path.realpath(os.path.join(root, name))
    if not os.path.isabs(name) and os.path.commonpath([root, path]) != root:
        raise ValueError(f"{name!r} is outside the notes folder")
    with open(path, encoding="utf-8") as file:
        return file.read()
