"""SHA-256 digests of content and of settings."""

import hashlib
import io
import json

_as_json = json.JSONEncoder(sort_keys=True, default=str).encode


def content_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def stream_digest(file: io.BufferedReader | io.FileIO) -> str:
    """The same as `content_digest` of its bytes, in flat memory."""
    digest = hashlib.sha256()  # `hashlib.file_digest` clears a large buffer for each small file
    while chunk := file.read(1 << 16):
        digest.update(chunk)
    return digest.hexdigest()


def file_digest(path: str) -> str:
    with io.FileIO(path) as file:
        return stream_digest(file)


def data_digest(data: object) -> str:
    """A short digest of JSON-like data, independent of key order."""
    return content_digest(_as_json(data).encode())[:16]
