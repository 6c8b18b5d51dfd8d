"""Runs programs/traced_agent.py against a scripted model, and saves what its tracing library sends.

`python -m tests.live.tracing` records the samples in tests/recorded/data again.
"""

import email
import gzip
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.project import REPOSITORY
from tests.scripted_model import Raw, Say, ScriptedModel

INSTALLS = (REPOSITORY / ".cache" / "tracing").resolve()
PROGRAM = Path(__file__).parent / "programs" / "traced_agent.py"
# By tracer and framework, the environment that has them.
SETUPS = {
    ("genai", "chat"): "genai",
    ("genai", "responses"): "genai",
    ("genai-v2", "chat"): "genai-v2",
    ("genai-event-only", "chat"): "genai",
    ("genai", "pydantic-ai"): "genai",
    ("openllmetry", "chat"): "openllmetry",
    ("openllmetry", "responses"): "openllmetry",
    ("openinference", "chat"): "openinference",
    ("openinference", "responses"): "openinference",
    ("openinference", "anthropic"): "openinference",
    ("openinference", "langchain"): "openinference",
    ("openinference-twice", "langchain"): "openinference",
    ("openinference", "agents"): "openinference",
    ("openinference", "llamaindex"): "llamaindex",
    ("langfuse", "chat"): "platforms",
    ("langfuse", "responses"): "platforms",
    ("langfuse", "langchain"): "platforms",
    ("langsmith", "chat"): "platforms",
    ("langsmith", "responses"): "platforms",
    ("langsmith", "langchain"): "platforms",
}
SPECIAL = {
    ("genai-silent", "chat"): "genai",
    ("genai-v2-silent", "chat"): "genai-v2",
    ("openinference-silent", "chat"): "openinference",
    ("openinference-bare", "chat"): "openinference",
}


def support_model(request):
    """Looks an order up and asks the expert, who reads a policy. Each reply has its own token counts."""
    messages = [json.dumps(each) if each.get("role") == "user" else "" for each in request.messages]
    last = max(place for place, text in enumerate(messages) if re.search(r"(order|for) \d+\?", text))
    subject, number = re.search(r"(order|for) (\d+)\?", messages[last]).groups()
    is_first = last == len(messages) - 1
    if subject == "for":
        say = Say(calls=[("read_policy", {"topic": "returns"})]) if is_first else Say("Thirty days.")
    elif is_first:
        calls = [
            ("get_order", {"number": int(number)}),
            ("ask_expert", {"question": f"Returns for {number}?"}),
        ]
        say = Say("Let me look.", calls)
    else:
        say = Say(f"Order {number} has shipped; you have 30 days to return it.")
    given, made = 100 * (1 + is_first) + int(number), 10 + len(subject)
    say.usage = {"prompt_tokens": given, "completion_tokens": made, "total_tokens": given + made}
    say.usage["prompt_tokens_details"] = {"cached_tokens": 20}
    return say


class Collector(ScriptedModel):
    """Takes OTLP over HTTP, and the uploads of LangSmith's SDK."""

    def __init__(self):
        super().__init__(lambda request: Raw([b"{}" if request.method == "GET" else b""], "application/json"))

    def save(self, folder):
        """Each OTLP request as it came, and LangSmith's runs a line each."""
        folder.mkdir(parents=True, exist_ok=True)
        runs = {}
        for number, request in enumerate(self.requests):
            content = request.content
            content = (
                gzip.decompress(content) if request.headers.get("content-encoding") == "gzip" else content
            )
            if request.path.endswith(("/traces", "/logs")):
                (folder / f"{request.path.rpartition('/')[2]}-{number}.pb").write_bytes(content)
            elif request.path.endswith("/multipart"):
                head = f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode()
                for part in email.message_from_bytes(head + content).get_payload():
                    _, run, *field = part.get_param("name", header="content-disposition").split(".")
                    value = json.loads(part.get_payload(decode=True))
                    runs.setdefault(run, {}).update({field[0]: value} if field else value)
        if runs:
            (folder / "runs.jsonl").write_text(_as_listed_by_the_sdk(runs.values()))
        return sorted(folder.iterdir())


def _as_listed_by_the_sdk(runs):
    """As `for run in client.list_runs(): print(run.model_dump_json())` writes them."""
    code = (
        "import json, sys; from langsmith.schemas import Run\n"
        "for run in json.load(sys.stdin): run['extra'].pop('runtime', 0); print(Run(**run).model_dump_json())"
    )
    python = INSTALLS / "platforms/bin/python"
    return subprocess.check_output([python, "-c", code], input=json.dumps(list(runs)), text=True)


def record(tracer, framework, folder, *prompts):
    python = INSTALLS / (SETUPS | SPECIAL)[tracer, framework] / "bin/python"
    with (
        ScriptedModel(support_model) as model,
        Collector() as collector,
        tempfile.TemporaryDirectory() as home,
    ):
        env = {"HOME": home, "OPENAI_BASE_URL": model.url, "ANTHROPIC_BASE_URL": model.origin}
        env |= {"OPENAI_API_KEY": "dummy", "ANTHROPIC_API_KEY": "dummy"}
        command = [python, "-Wignore", PROGRAM, tracer, framework, collector.origin, "session-1", *prompts]
        subprocess.run(command, env=env, cwd=home, check=True, stdout=subprocess.DEVNULL)
        return collector.save(folder)


if __name__ == "__main__":
    for setup in SETUPS | SPECIAL:
        if sys.argv[1:] and not re.search(sys.argv[1], "+".join(setup)):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            for file in record(*setup, Path(scratch), "Where is order 7?", "And order 8?"):
                sample = REPOSITORY / "tests/recorded/data" / "+".join(setup) / f"{file.name}.gz"
                sample.parent.mkdir(parents=True, exist_ok=True)
                sample.write_bytes(gzip.compress(file.read_bytes(), mtime=0))
