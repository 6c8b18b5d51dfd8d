"""Recordings in a run file. What trials have in common, such as a system prompt, is stored once."""

import hashlib
import io
import json
import lzma
import sqlite3
import zlib

from agentgauge.model.recording import Exchange, HttpReply, Period, Recording

_SMALLEST_SHARED = 512
_ZLIB_WINDOW = 32 << 10
_LARGEST_UNPACKED = 256 << 20


def _pack(data: bytes) -> bytes:
    """zlib starts faster, but only lzma finds the distant repeats in long streams and prompts."""
    return zlib.compress(data, 1) if len(data) <= _ZLIB_WINDOW else lzma.compress(data, preset=1)


def _unpack(packed: bytes) -> bytes:
    unpacker = lzma.LZMADecompressor() if packed.startswith(b"\xfd7zXZ") else zlib.decompressobj()
    return unpacker.decompress(packed, _LARGEST_UNPACKED)


def write_recording(db: sqlite3.Connection, attempt_id: int, recording: Recording) -> None:
    openings = {(each.asker, each.target): each for each in reversed(recording.exchanges)}
    requests = map(recording.request, openings.values())
    common = {part for request in requests for part in (*request.settings, *request.messages)}
    pieces: list[bytes] = []

    def place(piece: bytes) -> int | str:
        """Its length in the trial's own bytes, or its digest among the shared parts."""
        if len(piece) < _SMALLEST_SHARED or piece not in common:
            pieces.append(piece)
            return len(piece)
        digest = hashlib.sha256(piece).hexdigest()[:32]
        if not db.execute("SELECT 1 FROM shared_parts WHERE digest = ?", (digest,)).fetchone():
            db.execute("INSERT INTO shared_parts VALUES (?, ?)", (digest, _pack(piece)))
        return digest

    index = {
        "parts": list(map(place, recording.parts)),
        "exchanges": [
            {name: getattr(each, name) for name in Exchange.__slots__}
            | {"reply": each.reply and [*each.reply[:2], place(each.reply.body), each.reply.headers]}
            for each in recording.exchanges
        ],
        **{name: getattr(recording, name) for name in ("links", "values", "timed_out_at")},
        **recording.period._asdict(),
    }
    askers = " ".join(sorted({each.asker for each in recording.exchanges}))
    packed = _pack(b"".join([json.dumps(index).encode(), b"\n", *pieces]))
    db.execute("INSERT INTO recordings VALUES (?, ?, ?)", (attempt_id, askers, packed))


def read_recording(db: sqlite3.Connection, attempt_id: int) -> Recording | None:
    """Raises `ValueError` for one that is damaged."""
    row = db.execute("SELECT packed FROM recordings WHERE id = ?", (attempt_id,)).fetchone()
    if row is None:
        return None
    try:
        data = io.BytesIO(_unpack(row[0]))

        def piece(place: int | str) -> bytes:
            if isinstance(place, int):
                return data.read(place)
            return _unpack(
                db.execute("SELECT packed FROM shared_parts WHERE digest = ?", (place,)).fetchone()[0]
            )

        index = json.loads(data.readline())
        index["parts"] = list(map(piece, index["parts"]))
        index["period"] = Period(**{name: index.pop(name) for name in Period._fields if name in index})
        index["links"] = list(map(tuple, index["links"]))
        for each in index["exchanges"]:
            if reply := each["reply"]:
                each["reply"] = HttpReply(reply[0], reply[1], piece(reply[2]), *reply[3:])
        index["exchanges"] = [Exchange(**each) for each in index["exchanges"]]
        if any(before >= number for number, (before, _) in enumerate(index["links"])):
            raise ValueError("its messages form a loop")
        return Recording(**index)
    except (lzma.LZMAError, zlib.error, sqlite3.Error, TypeError, LookupError) as error:
        raise ValueError(str(error)) from None


def has_recordings(db: sqlite3.Connection) -> bool:
    """Whether any trial's agent has its requests recorded."""
    query = "SELECT 1 FROM recordings WHERE askers LIKE '%agent%' OR askers LIKE '%tool%'"
    return db.execute(query).fetchone() is not None
