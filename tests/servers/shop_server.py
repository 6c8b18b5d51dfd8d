"""An agent's server for the tests. It reads the gateway's variables once, and its arguments switch on habits.

A prompt's first word can make it misbehave too. GET /health answers once it is ready.
"""

import json
import os
import sqlite3
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import Request, urlopen

HABITS = sys.argv[1:]
URL, KEY = os.environ.get("OPENAI_BASE_URL"), os.environ.get("OPENAI_API_KEY")
TOOLS_URL = os.environ.get("AGENTGAUGE_TOOLS_URL")
COPY = os.urandom(4).hex()
CACHE, HISTORY, QUEUE = {}, [], []


def post(url, body, key=KEY):
    headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
    with urlopen(Request(url, json.dumps(body).encode(), headers)) as reply:
        return reply.read().decode()


def lookup(name, arguments):
    if "queue" in HABITS:
        QUEUE.append(lambda: post(f"{TOOLS_URL}/{name}", arguments))
        return "it will be shipped"
    if TOOLS_URL:
        return post(f"{TOOLS_URL}/{name}", arguments)
    return f"{arguments['order']} has shipped"


def ask(messages, url=URL, key=KEY):
    while True:
        reply = post(f"{url}/chat/completions", {"model": "gpt-4o-mini", "messages": messages}, key)
        messages.append(message := json.loads(reply)["choices"][0]["message"])
        if not message.get("tool_calls"):
            return message["content"]
        for call in message["tool_calls"]:
            result = lookup(call["function"]["name"], json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


def answer(prompt, headers):
    word, _, rest = prompt.partition(" ")
    print(f"copy {COPY} got {prompt}")
    while QUEUE:  # work of an earlier trial, which comes late enough to fall into this one
        QUEUE.pop()()
    if word == "defer":
        QUEUE.append(lambda: lookup("lookup", {"order": "7"}))
    if word == "crash":
        print("\x1b[31mout of cheese\x1b[0m", file=sys.stderr)
        os._exit(9)
    if word == "hang":
        time.sleep(600)
    if word == "read":
        try:
            with open(rest) as file:
                return file.read()
        except OSError:
            return "denied"
    if word == "save":
        sqlite3.connect(rest).execute("CREATE TABLE orders (id)")
    if word == "raise":
        raise ValueError(rest)
    if "deaf" in HABITS:
        return "shipped"
    if "cache" in HABITS and prompt in CACHE:
        return CACHE[prompt]
    messages = HISTORY if "history" in HABITS else []
    messages.append({"role": "user", "content": prompt})
    CACHE[prompt] = ask(messages, headers.get("x-url", URL), headers.get("x-key", KEY))
    if word == "later":
        threading.Timer(0.3, ask, [[{"role": "user", "content": f"Sum up: {prompt}"}]]).start()
    return CACHE[prompt]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200 if self.path == "/health" and READY.is_set() else 503, {})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        try:
            text = answer(body.get("message") or body["messages"][-1]["content"], self.headers)
        except Exception as error:
            print(repr(error), file=sys.stderr)
            return self.reply(500, {})
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return self.reply(200, {"reply": text, "choices": [choice], "usage": {"prompt_tokens": 7}})

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


def warm_up():
    if "index" in HABITS:
        post(f"{URL}/embeddings", {"model": "text-embedding-3-small", "input": ["Orders ship in two days."]})
    READY.set()


if lock := os.environ.get("LOCK"):
    try:
        (held := sqlite3.connect(lock, timeout=0)).execute("BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        sys.exit(str(error))
READY = threading.Event()
server = ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("FIXED") or os.environ["PORT"])), Handler)
print(f"listening on port {server.server_port}")
threading.Timer(0.3 if "index" in HABITS else 0, warm_up).start()
server.serve_forever()
