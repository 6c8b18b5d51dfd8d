"""An agent that runs each task's `act.sh` and reports its `trace.jsonl`, whose steps are only text."""

import json

SCRIPT = (
    'printf hello > out.txt; [ ! -f trace.jsonl ] || cp trace.jsonl "$TRACE"; [ ! -f act.sh ] || . ./act.sh'
)


def replaying(project, **entry):
    params = {"trace_file": "{sandbox}/trace.jsonl", "env": {"TRACE": "{sandbox}/trace.jsonl"}}
    project.shell_agent(SCRIPT, params=params, **entry)


def add_task(project, name, steps=(), act=None, files=None, **keys):
    files = dict(files or {})
    if steps:
        files["fixtures/trace.jsonl"] = "".join(json.dumps(step) + "\n" for step in steps)
    if act:
        files["fixtures/act.sh"] = act
    project.task(name, files=files, **keys)


def call(tool, **arguments):
    return {"kind": "TOOL_CALL", "tool": tool, "input": arguments}


def said(text):
    return {"kind": "OUTPUT", "content": text}


def by_task(report):
    return {trial["task"]: trial for trial in report["trials"]}
