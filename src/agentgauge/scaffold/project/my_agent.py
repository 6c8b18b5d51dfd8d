"""A stand-in for your agent: a script that can do the example task and nothing else.

agentgauge starts it in the workspace, with the prompt's file and the file for its trace.
"""

import csv
import json
import sys
from pathlib import Path

prompt_file, trace_file = map(Path, sys.argv[1:])


def trace(kind, **fields):
    with trace_file.open("a", encoding="utf-8") as file:
        print(json.dumps({"kind": kind, **fields}), file=file)


if "orders.csv" in prompt_file.read_text(encoding="utf-8"):
    trace("TOOL_CALL", tool="read_file", input={"path": "orders.csv"})
    text = Path("orders.csv").read_text(encoding="utf-8")
    trace("TOOL_RESULT", tool="read_file", content=text)
    paid = [row for row in csv.DictReader(text.splitlines()) if row["status"] == "paid"]
    total = sum(int(row["quantity"]) * float(row["unit_price"]) for row in paid)
    trace("TOOL_CALL", tool="write_file", input={"path": "out.json"})
    Path("out.json").write_text(json.dumps({"total": total}), encoding="utf-8")
    trace("OUTPUT", content=f"The paid orders come to {total}.")
else:
    trace("OUTPUT", content="I only know how to sum orders.")
