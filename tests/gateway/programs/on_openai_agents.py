import asyncio
import sys

from agents import Agent, Runner, function_tool
from tools import write


async def main():
    result = Runner.run_streamed(
        Agent(name="writer", model="gpt-4o", tools=[function_tool(write)]), sys.argv[1]
    )
    async for _ in result.stream_events():
        pass
    print(result.final_output)


asyncio.run(main())
