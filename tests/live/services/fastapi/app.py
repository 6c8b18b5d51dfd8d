from fastapi import FastAPI
from pydantic import BaseModel
from shop import agent

app = FastAPI()


class Chat(BaseModel):
    message: str


@app.get("/health")
def health():
    return {"ok": True}


@app.post("/chat")
async def chat(body: Chat):
    state = await agent.ainvoke({"messages": [("user", body.message)]})
    return {"reply": state["messages"][-1].content}
