"""A script for any agent CLI that plays a two-round task: in each round one shell command, then an answer.

Every reply reports the same usage, so a trial's tokens must be that times the number of requests.
"""

import json

from tests.scripted_model import Fault, Say
from tests.scripted_replies import FreeText

INPUT, CACHED, OUTPUT = 100, 30, 10
FIRST, SECOND = "FIRST-REQUEST", "SECOND-REQUEST"
SUBMIT = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
SHELL_TOOLS = {
    "Bash": "command",
    "bash": "command",
    "run_shell_command": "command",
    "exec_command": "cmd",
    "exec": "cmd",  # Codex's newer models call their tools from JavaScript
}
_WRITE_TOOLS = {"Write": "file_path", "write_file": "file_path", "write": "filePath"}
_USAGE = {
    "prompt_tokens": INPUT,
    "completion_tokens": OUTPUT,
    "total_tokens": INPUT + OUTPUT,
    "prompt_tokens_details": {"cached_tokens": CACHED},
}
_MODEL_CHOICE = {
    "complexity_reasoning": "Easy.",
    "complexity_score": 1,
    "reasoning": "Easy.",
    "model_choice": "flash",
}


def two_rounds(request, move=None):
    if request.method != "POST" or "count_tokens" in request.path or "countTokens" in request.path:
        return Fault(404)
    if request.dialect == "gemini" and not request.streamed:  # only the question of which model to use
        return Say(json.dumps(_MODEL_CHOICE), usage=_USAGE)
    text, *calls = (move or _move)(request)
    return Say(text, calls, usage=_USAGE)


def tool_names(tools):
    for tool in tools or ():
        yield tool.get("function", tool).get("name")
        yield from tool_names(tool.get("functionDeclarations") or tool.get("tools"))


def writing(paths, command):
    """A script that writes each file with the CLI's own tool for that, if it has one, then runs a command."""

    def move(request):
        offered = set(tool_names([*request.body.get("tools", ()), *request.body.get("input", ())]))
        shell = next((name for name in SHELL_TOOLS if name in offered), None)
        writer = next((name for name in _WRITE_TOOLS if name in offered), None)
        said = request.content.decode()
        for number, path in enumerate(paths):
            if shell and (word := f"content-{number}") not in said:
                if writer:
                    return ["", (writer, {_WRITE_TOOLS[writer]: path, "content": word})]
                return ["", _shell_call(shell, f"echo {word} > {path}")]
        if shell and "last-command" not in said:
            return ["", _shell_call(shell, f"{command}; echo last-command")]
        return ["Done.", *([_shell_call(shell, f"echo {SUBMIT}")] if SUBMIT in said else [])]

    return lambda request: two_rounds(request, move)


def _shell_call(tool, command):
    if tool == "exec":
        return tool, FreeText(f"text(await tools.exec_command({json.dumps({'cmd': command})}))")
    return tool, {SHELL_TOOLS[tool]: command, "description": "Write the file"}


def _move(request):
    said = request.content.decode()
    word = "two" if SECOND in said else "one"
    if word == "two" and FIRST not in said:
        return ["I remember nothing of the first round."]
    offered = [*request.body.get("tools", ()), *request.body.get("input", ())]
    tool = next((name for name in tool_names(offered) if name in SHELL_TOOLS), None)
    command = f"echo {word} | tee {word}.txt"
    if tool and command not in said:
        return ["Writing it.", _shell_call(tool, command)]
    if tool and SUBMIT in said:
        return [f"Finished {word}.", (tool, {"command": f"echo {SUBMIT}"})]
    return [f"Finished {word}."]
