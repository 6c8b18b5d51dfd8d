"""Images that go to a model beside a prompt."""

import base64
import mimetypes
from pathlib import Path
from typing import NamedTuple

_SIGNATURES = {b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}


class Image(NamedTuple):
    media_type: str
    data: str  # in base64

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"


def image_type(file: Path) -> str | None:
    """The media type, for a format that model APIs take. It goes by content, which the APIs check too."""
    with file.open("rb") as stream:
        head = stream.read(12)
    if head.startswith(b"RIFF") and head.endswith(b"WEBP"):
        return "image/webp"
    return next((kind for start, kind in _SIGNATURES.items() if head.startswith(start)), None)


def needs_sight(file: Path) -> bool:
    """Whether it is an image that no tool could give as text."""
    kind = image_type(file) or mimetypes.guess_type(file)[0] or ""
    return kind.startswith("image/") and not kind.endswith("xml")


def images_among(files: list[Path]) -> list[Image]:
    typed = ((image_type(file), file) for file in files)
    return [Image(kind, base64.b64encode(file.read_bytes()).decode()) for kind, file in typed if kind]
