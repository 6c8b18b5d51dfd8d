import sys

from google import genai
from tools import write

with genai.Client() as client:
    chat = client.chats.create(model="gemini-2.5-flash", config={"tools": [write]})
    print(chat.send_message(sys.argv[1]).text)
