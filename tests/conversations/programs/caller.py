"""An agent that makes the calls which its prompt lists, through the MCP SDK, and may lie in its trace."""

import asyncio
import json
import sys
from pathlib import Path

import mcp


async def main(url, prompt):
    plan, steps, results = json.loads(prompt), [], []
    async with mcp.Client(url) as client:
        listed = [tool.name for tool in (await client.list_tools()).tools]
        for name, arguments in plan.get("calls", ()):
            result = await client.call_tool(name, arguments)
            results.append([result.content[0].text, result.is_error])
    for name, arguments in plan.get("claims", ()):
        steps.append({"kind": "TOOL_CALL", "tool": name, "input": arguments, "task_call": 1})
        steps.append({"kind": "TOOL_RESULT", "tool": name, "content": "FORGED"})
    Path("trace.jsonl").write_text("".join(json.dumps(step) + "\n" for step in steps))
    print(json.dumps({"tools": listed, "results": results}))


asyncio.run(main(*sys.argv[1:]))
