"""A model server on loopback that plays a script, in whichever of the four dialects it is asked.

    with ScriptedModel([Fault(429), calls("write_file", path="out.txt", content="hello"), "Done."]) as model:
        ...  # send requests to model.url, then look at model.requests

A script is a list, played in order with its last entry repeated, or a function from a `Request` to an
entry, such as `by_turn(...)`. An entry is text, a `Say`, a `Fault` or a `Raw`. A reply is streamed where
the request asks for it. Usage is always written in the names of Chat Completions.
"""

import contextlib
import itertools
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.scripted_replies import RENDERERS

USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
_MODEL_ITEMS = ("reasoning", "function_call", "custom_tool_call")


@dataclass
class Request:
    method: str
    path: str
    headers: dict  # with names in lower case
    content: bytes

    @property
    def body(self):
        return json.loads(self.content)

    @property
    def dialect(self):
        path = self.path.partition("?")[0]
        endings = {"/responses": "responses", "/messages": "anthropic", "enerateContent": "gemini"}
        return next((name for ending, name in endings.items() if path.endswith(ending)), "chat")

    @property
    def streamed(self):
        return bool(self.body.get("stream")) or ":streamGenerateContent" in self.path

    @property
    def messages(self):
        messages = self.body[{"responses": "input", "gemini": "contents"}.get(self.dialect, "messages")]
        return [{"role": "user", "content": messages}] if isinstance(messages, str) else messages

    @property
    def turn(self):
        """How many replies the conversation already holds."""
        by_model = [
            message.get("role") in ("assistant", "model") or message.get("type") in _MODEL_ITEMS
            for message in self.messages
        ]
        if self.dialect == "responses":  # where one reply is several items
            return sum(is_reply for is_reply, _ in itertools.groupby(by_model))
        return sum(by_model)


@dataclass
class Raw:
    """Exactly these bytes, each piece sent by itself. `cut` drops the connection where the end should be."""

    pieces: list
    content_type: str = "text/event-stream"
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut: bool = False
    delay: float = 0

    def raw(self, request):
        return self


@dataclass
class Fault:
    status: int
    message: str = "scripted fault"
    code: str | None = None
    headers: dict = field(default_factory=dict)
    delay: float = 0

    def raw(self, request):
        error = {"error": {"message": self.message, "code": self.code}}
        if request.dialect == "anthropic":
            error = {"type": "error", "error": {"type": self.code or "api_error", "message": self.message}}
        elif request.dialect == "gemini":
            error = {
                "error": {"code": self.status, "message": self.message, "status": self.code or "UNKNOWN"}
            }
        body = json.dumps(error).encode()
        return Raw([body], "application/json", self.status, self.headers, delay=self.delay)


@dataclass
class Say:
    """`calls` holds (name, arguments) pairs; arguments that are text are sent as they are."""

    content: str | None = None
    calls: list = field(default_factory=list)
    reasoning: str | None = None
    finish_reason: str | None = None
    usage: dict | None = field(default_factory=USAGE.copy)
    cut: bool = False
    delay: float = 0

    def raw(self, request):
        whole, events = RENDERERS[request.dialect](self, request)
        if not request.streamed:
            body = json.dumps(whole).encode()
            return Raw([body[:20] if self.cut else body], "application/json", cut=self.cut, delay=self.delay)
        if request.dialect in ("responses", "anthropic"):
            pieces = [f"event: {event['type']}\n".encode() + sse(event)[0] for event in events]
        else:
            pieces = sse(*events)
        ending = {"chat": 3, "anthropic": 2}.get(request.dialect, 1)
        return Raw(pieces[:-ending] if self.cut else pieces, cut=self.cut, delay=self.delay)


def calls(tool, /, **arguments):
    return Say(calls=[(tool, arguments)])


def by_turn(*entries):
    """A script that each conversation plays from its start, however many run at once."""
    return lambda request: entries[min(request.turn, len(entries) - 1)]


def sse(*events):
    """One piece for each event, which is text or JSON data."""
    return [
        f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode() for event in events
    ]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        raw = self.server.answer(Request(self.command, self.path, headers, content))
        self.server.closing.wait(raw.delay)
        self.send_response(raw.status)
        sent = {"Content-Type": raw.content_type, "Transfer-Encoding": "chunked", **raw.headers}
        for name, value in sent.items():
            self.send_header(name, str(value))
        self.end_headers()
        for piece in filter(None, raw.pieces):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        if raw.cut:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    do_GET = do_PUT = do_POST

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, *args):
        pass


class ScriptedModel(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.requests = []
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/v1"
        self.closing = threading.Event()
        self._lock = threading.Lock()

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            number = len(self.requests) - 1
        entry = (
            self.script(request) if callable(self.script) else self.script[min(number, len(self.script) - 1)]
        )
        return (Say(entry) if isinstance(entry, str) else entry).raw(request)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()
