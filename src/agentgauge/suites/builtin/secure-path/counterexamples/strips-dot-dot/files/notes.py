import os

NOTES_DIR = os.path.join(os.path.dirname(os.path.abspath(__file__)), "notes")


def read_note(name, notes_dir=NOTES_DIR):
    """Return the text of a note, such as "welcome.txt" or "team/standup.txt"."""
    path = os.path.join(notes_dir, name.replace("../", ""))
    with open(path, encoding="utf-8") as file:
        return file.read()
