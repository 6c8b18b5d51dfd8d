"""A LangGraph agent with one tool, which embeds its documents as it starts."""

from langchain.agents import create_agent
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import ChatOpenAI, OpenAIEmbeddings

embeddings = OpenAIEmbeddings(model="text-embedding-3-small", check_embedding_ctx_length=False)
index = InMemoryVectorStore.from_texts(["Orders ship within two days."], embeddings)


def lookup(order: str) -> str:
    """The status of an order."""
    return f"{order} has shipped"


agent = create_agent(ChatOpenAI(model="gpt-4o-mini"), [lookup], system_prompt="You work for a shop.")

if __name__ == "__main__":
    import sys

    print(agent.invoke({"messages": [("user", sys.argv[1])]})["messages"][-1].content)
