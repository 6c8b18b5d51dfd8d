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


def two_rounds(request):
    if request.method != "POST" or "count_tokens" in request.path or "countTokens" in request.path:
        return Fault(404)
    if request.dialect == "gemini" and not request.streamed:  # only the question of which model to use
        return Say(json.dumps(_MODEL_CHOICE), usage=_USAGE)
    text, *calls = _move(request)
    return Say(text, calls, usage=_USAGE)


def tool_names(tools):
    for tool in tools or ():
        yield tool.get("function", tool).get("name")
        yield from tool_names(tool.get("functionDeclarations") or tool.get("tools"))


def _move(request):
    said = request.content.decode()
    word = "two" if SECOND in said else "one"
    if word == "two" and FIRST not in said:
        return ["I remember nothing of the first round."]
    offered = [*request.body.get("tools", ()), *request.body.get("input", ())]
    tool = next((name for name in tool_names(offered) if name in SHELL_TOOLS), None)
    command = f"echo {word} | tee {word}.txt"
    if tool == "exec" and command not in said:
        code = f"text(await tools.exec_command({json.dumps({'cmd': command})}))"
        return ["Writing it.", (tool, FreeText(code))]
    if tool and command not in said:
        return ["Writing it.", (tool, {SHELL_TOOLS[tool]: command, "description": "Write the file"})]
    if tool and SUBMIT in said:
        return [f"Finished {word}.", (tool, {"command": f"echo {SUBMIT}"})]
    return [f"Finished {word}."]
