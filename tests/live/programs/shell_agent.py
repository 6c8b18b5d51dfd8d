"""An ordinary agent with one tool, on the framework that its argument names. The prompt is on its input."""

import os
import subprocess
import sys
from datetime import datetime

INSTRUCTIONS = f"You work in {os.getcwd()}. Current date and time: {datetime.now():%A, %B %d, %Y %H:%M:%S}."


def bash(command: str, description: str = "") -> str:
    """Run a shell command."""
    done = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
    return done.stdout + done.stderr


def openai_agents(prompt):
    import agents

    agents.set_tracing_disabled(True)
    agent = agents.Agent(
        "coder", instructions=INSTRUCTIONS, model="gpt-4o", tools=[agents.function_tool(bash)]
    )
    return agents.Runner.run_sync(agent, prompt).final_output


def langgraph(prompt):
    from langchain.agents import create_agent

    agent = create_agent("openai:gpt-4o", [bash], system_prompt=INSTRUCTIONS)
    return agent.invoke({"messages": [("user", prompt)]})["messages"][-1].text


def pydantic_ai(prompt):
    from pydantic_ai import Agent

    return (
        Agent("anthropic:claude-sonnet-4-5", instructions=INSTRUCTIONS, tools=[bash]).run_sync(prompt).output
    )


print(globals()[sys.argv[1]](sys.stdin.read()))
