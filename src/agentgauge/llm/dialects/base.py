"""What each dialect of model API provides, and the parts that they share."""

import re
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from pydantic_core import from_json

from agentgauge.llm.images import Image
from agentgauge.llm.reasoning import split_reasoning
from agentgauge.llm.reply import Reply
from agentgauge.model.task import EarlierTurn
from agentgauge.model.trace import Step, StepKind
from agentgauge.support.loose_json import at, storable, text_of
from agentgauge.support.output import encodable

Message = dict[str, Any]

MAX_TEXT_CHARS = 4 << 20  # about a million tokens, which is more than any model writes
# Some providers refuse a history that holds an empty message.
NO_REPLY, NO_OUTPUT = "[No reply.]", "[No output.]"


@dataclass(slots=True)
class ModelRequest:
    """What to ask a model. `messages` are in the dialect that will send them."""

    system: str = ""
    messages: list[Message] = field(default_factory=list)
    images: Sequence[Image] = ()  # sent with the first of `messages`, in whichever dialect is spoken
    tools: list[dict[str, Any]] = field(default_factory=list)  # each with name, description and parameters
    temperature: float | None = None
    max_tokens: int | None = None
    schema: dict[str, Any] | None = None  # of the JSON that the reply must be
    provider: str | None = None
    earlier_turns: Sequence[EarlierTurn] = ()  # before `messages`, in whichever dialect is spoken
    earlier_input_tokens: int = 0  # of the request that this one adds to, which it cannot be shorter than


class TextBuffer:
    """Text that arrives in pieces. It stops growing once it is longer than `MAX_TEXT_CHARS`."""

    def __init__(self, text: str = "") -> None:
        self._text = bytearray()  # StringIO would take four bytes a character
        self._room = MAX_TEXT_CHARS + 1
        self.add(text)

    def add(self, piece: str) -> None:
        piece = piece[: self._room]
        self._room -= len(piece)
        self._text += piece.encode(errors="surrogatepass")

    def __str__(self) -> str:
        return encodable(self._text.decode(errors="surrogatepass"))


class Draft(ABC):
    """A reply that is being put together."""

    def __init__(self) -> None:
        self.id: str | None = None
        self.model: str | None = None
        self.usage: dict[str, Any] = {}
        self.awaits_usage = False  # whether `usage` holds only the counts that a stream starts with
        self.finish_reason: str | None = None
        self.ended = False  # whether the stream has said that nothing more follows
        self.unread: set[str] = set()  # the kinds of its parts that are not understood, and may be calls
        self.fees: Counter[str] = Counter()  # the provider's own tools that are billed by use

    @abstractmethod
    def add(self, data: dict[str, Any]) -> None:
        """Take a whole reply, or the next event of a stream. Raises the fault that it reports, if any."""

    @abstractmethod
    def messages(self) -> list[Message] | None:
        """What has arrived so far, or None if nothing that looks like a reply has."""

    def inspect(self, message: Message) -> None:
        """Add what one of its messages holds to `unread` and `fees`."""
        return

    def note_tier(self, reply: Message) -> None:
        if tier := reply.get("service_tier"):
            self.usage["service_tier"] = tier

    def note(self, reply_id: Any, model: Any, usage: Any) -> None:
        """Keep what an event says of the whole reply. Counts in a stream are running totals."""
        self.id, self.model = self.id or text_of(reply_id) or None, text_of(model) or self.model
        if usage:
            self.usage |= {name: value for name, value in usage.items() if value or name not in self.usage}


class ItemsDraft(Draft):
    """A reply that is a list of items, whose text fields a stream adds to."""

    def __init__(self) -> None:
        super().__init__()
        self._started = False
        self._items: dict[Any, Message] = {}
        self._deltas: dict[Any, dict[str, TextBuffer]] = defaultdict(lambda: defaultdict(TextBuffer))

    def _begin(self, reply: Message) -> None:
        self._started = True
        self.note(reply.get("id"), reply.get("model"), reply.get("usage"))
        self.note_tier(reply)

    def _end(self, finish_reason: Any, items: list[Message]) -> None:
        """The last event may repeat all items whole."""
        self.ended, self.finish_reason = True, finish_reason or "completed"
        if items:
            self._items = dict(enumerate(items))
            self._deltas.clear()

    def messages(self) -> list[Message] | None:
        if not self._started and not self._items:
            return None
        return [
            item | {name: str(text) for name, text in self._deltas.get(index, {}).items()}
            for index, item in self._items.items()
        ]


class Dialect(ABC):
    """Reads the requests and replies of one model API. What is in a request is never assumed to be valid."""

    name: ClassVar[str]
    streams_lines: ClassVar[bool] = False  # each line of a stream is JSON, with no events around it

    @abstractmethod
    def serves(self, path: str) -> bool:
        """Whether a POST to this path, without its query, asks for a reply in this dialect."""

    def key_headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"}

    def error_body(self, status: int, message: str) -> Message:
        """An error as the provider's own SDK expects it."""
        return {"error": {"message": message, "type": "api_error", "code": status}}

    def requested_model(self, path: str, body: Message) -> str | None:
        return text_of(body.get("model")) or None

    def is_streamed(self, path: str, body: Message) -> bool:
        return body.get("stream") is True

    @abstractmethod
    def messages(self, body: Message) -> list[Message]:
        """The conversation in a request, as it was sent, with any system prompt as the first message."""

    @abstractmethod
    def steps(self, message: Message) -> list[Step]:
        """The steps in one message of a request or a reply. A result names its tool only if the API does."""

    @abstractmethod
    def draft(self) -> Draft: ...

    @abstractmethod
    def probe_body(self, model: str) -> Message:
        """The smallest request, which shows whether the model answers at all."""


class ClientDialect(Dialect):
    """A dialect in which agentgauge also writes requests."""

    path: ClassVar[str]  # below the base address
    headers: ClassVar[dict[str, str]] = {}

    def serves(self, path: str) -> bool:
        return path.rstrip("/").endswith(f"/{self.path}")

    @abstractmethod
    def request_body(self, model: str, request: ModelRequest, *, stream: bool) -> Message:
        """A request's JSON, in which a field that is None is to be left out."""

    @abstractmethod
    def history(self, reply: Reply) -> list[Message]:
        """The reply as it goes back in the next request, less what a server would refuse there."""

    @abstractmethod
    def result_messages(self, results: list[Step]) -> list[Message]:
        """The messages that answer all the calls of one reply."""

    @abstractmethod
    def call_message(self, call_id: str, tool: str, arguments: dict[str, Any]) -> Message:
        """A reply that holds one call and nothing else."""

    @abstractmethod
    def with_images(self, text: str, images: Sequence[Image]) -> list[Message]:
        """The content of a user's message that has images."""

    def probe_body(self, model: str) -> Message:
        fields = self.request_body(model, PROBE, stream=False)
        return {name: value for name, value in fields.items() if value is not None}

    def conversation(self, request: ModelRequest) -> list[Message]:
        """The request's earlier turns and its messages."""
        earlier: list[Message] = []
        for number, turn in enumerate(request.earlier_turns):
            if turn.tool:
                call_id = f"call{number:05}"  # Mistral takes nine letters or digits, and nothing else
                earlier.append(self.call_message(call_id, allowed_name(turn.tool), turn.input))
                earlier += self.result_messages([result_step(call_id, turn.content)])
            else:
                earlier.append({"role": turn.role, "content": turn.content.strip() or NO_REPLY})
        if not request.images:
            return earlier + request.messages
        first, *rest = request.messages
        return [*earlier, first | {"content": self.with_images(first["content"], request.images)}, *rest]


def user_message(text: str) -> Message:
    """A user's message, which is the same in each `ClientDialect`."""
    return {"role": "user", "content": text}


PROBE = ModelRequest(messages=[user_message("Say OK.")], max_tokens=16)  # the least that Responses allows


def allowed_name(tool: str) -> str:
    """A tool's name in the letters and the length that model APIs accept."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", tool[:64]) or "_"


def parse_arguments(text: str) -> dict[str, Any] | None:
    """A tool call's arguments, or None where they are not a JSON object."""
    try:
        arguments = from_json(encodable(text).strip() or "{}", allow_inf_nan=False)
    except ValueError:
        return None
    return arguments if isinstance(arguments, dict) else None


def arguments_to_resend(text: str) -> str:
    """Arguments for the history, which some servers refuse if it holds broken ones."""
    return text if parse_arguments(text) else "{}"


def content_text(content: Any) -> str:
    """The text of a message or a result, where a part such as an image is named but not kept."""
    if not isinstance(content, list):
        return text_of(content)
    return "\n".join(map(_part_text, content))


def _part_text(part: Any) -> str:
    for name in ("text", "refusal"):
        if isinstance(text := at(part, name), str):
            return text
    kind = text_of(at(part, "type"))
    return f"[{kind}]" if re.search("image|audio|video|file|document", kind) else text_of(part)


def text_steps(role: Any, text: str, reasoning: str = "") -> list[Step]:
    """The steps for what someone said, and for what a model thought first."""
    if role not in ("assistant", "model"):
        source = {"source": "system"} if role in ("system", "developer") else {}
        return [_step(kind=StepKind.PROMPT, content=text, **source)] if text.strip() else []
    thought, text = split_reasoning(text)
    parts = ((StepKind.REASONING, reasoning + thought), (StepKind.OUTPUT, text))
    return [_step(kind=kind, content=content) for kind, content in parts if content.strip()]


def call_step(call_id: Any, tool: Any, arguments: Any, **extra: Any) -> Step:
    """A tool call. Arguments in a text are parsed if they are a JSON object, and else kept as written."""
    if isinstance(arguments, str) and (parsed := parse_arguments(arguments)) is not None:
        arguments = parsed
    names = {"call_id": text_of(call_id) or None, "tool": text_of(tool) or None}
    return _step(kind=StepKind.TOOL_CALL, input={} if arguments is None else arguments, **names, **extra)


def result_step(call_id: Any, content: Any, *, tool: Any = None, failed: Any = None) -> Step:
    names = {"call_id": text_of(call_id) or None, "tool": text_of(tool) or None}
    return _step(
        kind=StepKind.TOOL_RESULT, content=content_text(content), error=bool(failed) or None, **names
    )


def _step(**fields: Any) -> Step:
    try:
        return Step.model_validate(storable(fields))
    except ValueError:  # arguments that are nested too deeply to store
        return Step.model_validate(storable(fields | {"input": text_of(fields["input"])}))
