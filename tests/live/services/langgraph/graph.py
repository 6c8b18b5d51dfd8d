from langchain.agents import create_agent
from langchain_openai import ChatOpenAI


def lookup(order: str) -> str:
    """The status of an order."""
    return f"{order} has shipped"


agent = create_agent(ChatOpenAI(model="gpt-4o-mini"), [lookup], system_prompt="You work for a shop.")
