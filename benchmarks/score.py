"""`score` on large exports, without a judge: `python -m benchmarks.score [--traces N...] [--format NAME]`.

Each trace is one turn: a request span, two model requests and the tool call between them.
"""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.measuring import AGENTGAUGE, measure

CHECKS = [
    {"id": "looks-it-up", "type": "tool_called", "value": "get_order"},
    {"id": "says-so", "type": "answer_contains", "value": "shipped"},
]
SYSTEM = "You are the support agent of a shop. Look each order up before you answer. " * 4


def texts(number):
    state = "shipped" if number % 10 else "lost"
    return (
        f"Where is my order {number}?",
        f'{{"order": {number}, "state": "{state}"}}',
        f"Order {number} was {state}.",
    )


def chat(number):
    question, result, answer = texts(number)
    call = {"id": f"c{number}", "function": {"name": "get_order", "arguments": f'{{"order": {number}}}'}}
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
    messages += [{"role": "assistant", "tool_calls": [call]}]
    messages += [{"role": "tool", "tool_call_id": call["id"], "content": result}]
    return {"id": f"t{number}", "messages": [*messages, {"role": "assistant", "content": answer}]}


def otlp(number):
    def span(place, **values):
        start = (1_700_000_000 + 10 * number + place) * 10**9
        return {
            "traceId": f"{number * 2654435761 % 2**32 + 1:032x}",
            "spanId": f"{place + 1:016x}",
            "parentSpanId": f"{1:016x}" if place else "",
            "name": "span",
            "startTimeUnixNano": str(start),
            "endTimeUnixNano": str(start + (1 if place else 5) * 10**9),
            "attributes": [
                {"key": f"gen_ai.{key.replace('__', '.')}", "value": {"stringValue": value}}
                for key, value in values.items()
            ],
        }

    def request(place, given, made):
        counts = {"usage__input_tokens": "120", "usage__output_tokens": "12"}
        content = {"input__messages": json.dumps(given), "output__messages": json.dumps([made])}
        return span(place, operation__name="chat", request__model="gpt-4o", **counts, **content)

    question, result, answer = texts(number)
    system, user, reply = (
        {"role": role, "parts": [{"type": "text", "content": text}]}
        for role, text in (("system", SYSTEM), ("user", question), ("assistant", answer))
    )
    call = {"type": "tool_call", "id": f"c{number}", "name": "get_order", "arguments": {"order": number}}
    asks = {"role": "assistant", "parts": [call]}
    told = {"role": "tool", "parts": [{"type": "tool_call_response", "id": call["id"], "response": result}]}
    tool = span(2, operation__name="execute_tool", tool__name="get_order", tool__call__id=call["id"])
    spans = [request(1, [system, user], asks), tool, request(3, [system, user, asks, told], reply), span(0)]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def main():
    formats = {"otlp": otlp, "chat": chat}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--format", choices=formats, nargs="+", default=list(formats))
    options = parser.parse_args()
    for name in options.format:
        for traces in options.traces:
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "checks.json").write_text(json.dumps({"checks": CHECKS}))
                with Path(folder, "traces.jsonl").open("w") as file:
                    file.writelines(json.dumps(formats[name](number)) + "\n" for number in range(traces))
                found = measure([AGENTGAUGE, "score", "traces.jsonl", "--checks", "checks.json"], folder)
            assert f"{traces * 9 // 10}/{traces} passed" in found.output, found.output[-2000:]
            print(f"{name} {traces:7,}: {found}, peak {found.main_mb:.0f} MB, {traces / found.cpu:.0f}/CPU s")


if __name__ == "__main__":
    main()
