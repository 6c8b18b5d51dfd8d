"""Reads a project's `.env` into the environment."""

import io
import os
import threading
from pathlib import Path

from agentgauge.support.documents import invalid, read_text

_lock = threading.Lock()
_loaded: dict[str, str] = {}


def load_env_file(root: Path) -> None:
    """The real environment wins. Values from an earlier call are replaced, so edits take effect."""
    path = root / ".env"
    with _lock:
        real = {name: value for name, value in os.environ.items() if _loaded.get(name) != value}
        values = _read(path, real) if path.is_file() else {}
        for name in _loaded.keys() - real.keys() - values.keys():
            os.environ.pop(name, None)
        os.environ.update(values)
        _loaded.clear()
        _loaded.update(values)


def _read(path: Path, real: dict[str, str]) -> dict[str, str]:
    from dotenv.parser import parse_stream  # slow to import
    from dotenv.variables import parse_variables

    text = read_text(path)
    if "\0" in text:
        raise invalid(path, 1, "the file is not UTF-8 text; save it as UTF-8")
    values: dict[str, str] = {}
    # The agent or a shell may read the file too, so a line that is not a setting is ignored.
    for line in parse_stream(io.StringIO(text)):
        if line.key and line.value is not None and line.key not in real and "=" not in line.key:
            values[line.key] = "".join(part.resolve(values | real) for part in parse_variables(line.value))
    return values
