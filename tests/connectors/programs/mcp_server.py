"""An agent on the official SDK's MCP server. It serves HTTP on the socket whose descriptor it is given."""

import os
import socket
import sys
import warnings
from pathlib import Path

import anyio
import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Context

warnings.simplefilter("ignore")
server = MCPServer("agent")
prompts = {}


@server.tool()
async def solve(prompt: str, workspace: str, session_id: str, ctx: Context):
    prompts.setdefault(session_id, []).append(prompt)
    await ctx.report_progress(1, message="Thinking.")
    await ctx.log("info", {"kind": "TOOL_CALL", "tool": "write", "input": {"path": "out.txt"}})
    if prompt == "raise":
        raise ValueError("no idea")
    if prompt == "die":
        print("last words", file=sys.stderr, flush=True)
        os._exit(5)
    if prompt == "hang":
        await anyio.sleep(600)
    if prompt == "peek":
        try:
            return (Path(__file__).parent.parent / "tasks/peek/prompt.txt").read_text()
        except OSError:
            return "blind"
    Path(workspace, "out.txt").write_text("hello")
    if prompt == "traced":
        steps = [{"kind": "TOOL_RESULT", "content": "written"}]
        return {"steps": steps, "answer": "traced", "usage": {"input_tokens": 7}}
    return " ".join(prompts[session_id])


@server.tool()
def shout(words: str, times: int):
    return words.upper() * times


if len(sys.argv) > 1:
    config = uvicorn.Config(server.streamable_http_app(), log_level="error")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
else:
    print("A banner that is no message.", flush=True)
    server.run()
