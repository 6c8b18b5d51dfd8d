import sys

from langchain.agents import create_agent
from tools import write

graph = create_agent("openai:gpt-4o", [write])
print(graph.invoke({"messages": [("user", sys.argv[1])]})["messages"][-1].text)
