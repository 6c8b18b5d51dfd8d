"""The endpoints of model providers that the gateway understands. Any other is unknown."""

import re
from enum import Enum, auto

from agentgauge.llm.dialects import CHAT, GEMINI, INTERACTIONS, RESPONSES, dialect_at
from agentgauge.llm.dialects.base import Dialect


class Traffic(Enum):
    REPLY = auto()  # asks a model for a reply
    STORED_REPLY = auto()  # fetches a reply that was asked for in the background
    METERED = auto()  # is billed, and cannot hold a tool call
    FREE = auto()  # is neither billed nor a model's reply
    UNKNOWN = auto()


_PREFIX = re.compile(r"^(/[\w-]+)??(/v\d\w*(/openai)?|(/openai)?/deployments/[^/]+|/openai(/v\d\w*)?)(?=/|$)")
_ID = r"[^/:]+"
_GOOGLE_MODEL = r"/models/[^:]+(:|%3[Aa])"
_STORED = re.compile(rf"/(responses|interactions)/{_ID}")
_EMBEDDING = re.compile(rf"/embeddings|/api/embed(dings)?|{_GOOGLE_MODEL}(embedContent|batchEmbedContents)")
_METERED = re.compile(
    rf"{_EMBEDDING.pattern}|/rerank|/responses/compact|/cachedContents|/vector_stores/{_ID}/search"
    r"|/images/(generations|edits|variations)|/audio/(speech|transcriptions|translations)"
)
_FREE_TO_POST = re.compile(
    rf"/messages/count_tokens|/responses/input_tokens|{_GOOGLE_MODEL}(count|compute)Tokens|/tokenize"
    rf"|/moderations|/files|/uploads(/{_ID}/(parts|complete|cancel))?|/conversations(/{_ID}(/items)?)?"
    r"|/api/show|/api/event_logging/batch|/traces/ingest"
)
_FREE_TO_GET = re.compile(
    rf"|/models(/[^:]+)?|/files(/{_ID})?|/conversations/{_ID}(/items(/{_ID})?)?|/responses/{_ID}/input_items"
    rf"|/cachedContents(/{_ID})?|/vector_stores(/{_ID})?|/api/(tags|version|ps|hello)"
    r"|/health|/props|/model/info|/key|/credits"
)


def _below_version(path: str) -> str:
    return _PREFIX.sub("", path).rstrip("/")


def is_embedding(path: str) -> bool:
    return _EMBEDDING.fullmatch(_below_version(path)) is not None


def traffic_at(method: str, path: str) -> tuple[Traffic, Dialect | None]:
    """What a request is, and the dialect of its reply if that is a model's."""
    name = _below_version(path)
    if method == "POST":
        dialect = dialect_at(path)
        # Many resources have `/messages` below them, so a path of one word counts only at the top.
        if dialect and (dialect in (CHAT, GEMINI) or name.count("/") == 1 or name == "/api/chat"):
            return Traffic.REPLY, dialect
        if _METERED.fullmatch(name):
            return Traffic.METERED, None
        is_free = _FREE_TO_POST.fullmatch(name) is not None
    elif method == "GET":
        if stored := _STORED.fullmatch(name):
            return Traffic.STORED_REPLY, RESPONSES if stored[1] == "responses" else INTERACTIONS
        is_free = _FREE_TO_GET.fullmatch(name) is not None
    else:
        is_free = method in ("HEAD", "OPTIONS", "DELETE")
    return Traffic.FREE if is_free else Traffic.UNKNOWN, None
