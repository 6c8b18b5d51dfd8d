"""An ordinary agent on the OpenAI Agents SDK, which takes its tools from an MCP server."""

import asyncio
import json
import sys

from agents import Agent, Runner, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp


async def main(url, messages):
    set_tracing_disabled(True)
    async with MCPServerStreamableHttp({"url": url}) as server:
        result = await Runner.run(
            Agent(name="clerk", model="my-model", mcp_servers=[server]), json.loads(messages)
        )
    print(result.final_output)


asyncio.run(main(*sys.argv[1:]))
