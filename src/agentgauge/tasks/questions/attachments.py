"""The files that a row names, which become its fixtures."""

import base64
import binascii
import mimetypes
import os
import re
from collections.abc import Mapping
from pathlib import Path

from agentgauge.support.cache import built_once, cache_folder
from agentgauge.support.digests import content_digest, data_digest
from agentgauge.support.untrusted_files import write_inside
from agentgauge.tasks.questions.options import listed_in
from agentgauge.tasks.table_formats.rows import MAX_BYTES

_SEPARATORS = re.compile("[;,|\n；，]")
_DATA_URL = re.compile(r"data:([\w.+/-]*);base64,")
_SIGNATURES = {b"\x89PNG": ".png", b"\xff\xd8\xff": ".jpg", b"GIF8": ".gif", b"%PDF": ".pdf"}


def attachments_in(cell: str, table: Path) -> dict[str, bytes]:
    """By path in the workspace. The cell has paths from the table's folder, or data URLs."""
    names = listed_in(cell)
    if not isinstance(names, list):
        is_one = _DATA_URL.match(cell) or os.path.isfile(table.parent / cell)
        names = [cell] if is_one else _SEPARATORS.split(cell)
    names = filter(None, (str(name).strip() for name in names))
    return dict(_attachment(name, number, table) for number, name in enumerate(names, 1))


def _attachment(name: str, number: int, table: Path) -> tuple[str, bytes]:
    if url := _DATA_URL.match(name):
        try:
            content = base64.b64decode(name[url.end() :])
        except binascii.Error:
            raise ValueError("an attachment's data URL is not valid base64") from None
        suffixes = (suffix for start, suffix in _SIGNATURES.items() if content.startswith(start))
        return f"attachment-{number}{next(suffixes, mimetypes.guess_extension(url[1]) or '')}", content
    path, folder = os.path.normpath(name.replace("\\", "/")), table.parent.resolve()
    file = Path(os.path.realpath(folder / path))
    # A table from elsewhere must not hand the agent other files of this machine, or its own keys.
    is_outside = os.path.isabs(path) or path.startswith("../") or not file.is_relative_to(folder)
    if is_outside or file == table.resolve():
        raise ValueError(f"the attachment {name[:200]!r} must be another file within the table's folder")
    if any(part.startswith(".") for part in file.relative_to(folder).parts):
        raise ValueError(f"the attachment {name[:200]!r} is a hidden file, which may hold keys")
    try:
        if not file.is_file() or file.stat().st_size > MAX_BYTES:
            raise ValueError(
                f"the attachment {name[:200]!r} is no file of at most {MAX_BYTES >> 20} MB in {folder}"
            )
        return path, file.read_bytes()
    except OSError as error:
        raise ValueError(f"the attachment {name[:200]!r} cannot be read: {error.strerror}") from None


def as_fixtures(files: Mapping[str, bytes]) -> Path:
    """A folder of the files in the cache, whose name is their digest."""

    def build(folder: Path) -> None:
        for path, content in files.items():
            write_inside(folder, path, content)

    digest = data_digest({path: content_digest(content) for path, content in files.items()})
    return built_once(cache_folder("attachments", digest), build)
