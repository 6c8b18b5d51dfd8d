import sys

from anthropic import Anthropic
from tools import SCHEMA, write

client, messages = Anthropic(), [{"role": "user", "content": sys.argv[1]}]
settings = {
    "model": "claude-sonnet-4-6",
    "max_tokens": 1000,
    "tools": [{"name": "write", "input_schema": SCHEMA}],
}
while True:
    with client.messages.stream(messages=messages, **settings) as stream:
        reply = stream.get_final_message()
    if not (calls := [block for block in reply.content if block.type == "tool_use"]):
        break
    results = [
        {"type": "tool_result", "tool_use_id": call.id, "content": write(**call.input)} for call in calls
    ]
    messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
print(reply.content[-1].text)
