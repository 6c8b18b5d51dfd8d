import sys

from pydantic_ai import Agent
from tools import write

print(Agent("anthropic:claude-sonnet-4-6", tools=[write]).run_sync(sys.argv[1]).output)
