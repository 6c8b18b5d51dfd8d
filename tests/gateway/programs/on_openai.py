import json
import sys

from openai import OpenAI
from tools import SCHEMA, write

client, messages = OpenAI(), [{"role": "user", "content": sys.argv[1]}]
tools = [{"type": "function", "function": {"name": "write", "parameters": SCHEMA}}]
while True:
    reply = client.chat.completions.create(model="gpt-4o", messages=messages, tools=tools).choices[0].message
    if not reply.tool_calls:
        break
    messages.append(reply)
    for call in reply.tool_calls:
        result = write(**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
print(reply.content)
