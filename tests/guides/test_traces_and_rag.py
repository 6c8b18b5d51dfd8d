import json
import sys

from tests.guides.following import follow
from tests.guides.rag import follow_the_guide
from tests.scripted_model import ScriptedModel

# Takes the place of the guide's program, so that LlamaIndex is needed only in tests/live.
RETRIEVER = """\
import json, os, pathlib, sys, urllib.request

def post(path, **body):
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "content-type": "application/json"}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + path, json.dumps(body).encode(), headers)
    return json.load(urllib.request.urlopen(request))

program, top, question = sys.argv[1:]
texts = [file.read_text() for file in pathlib.Path(program).with_name("docs").iterdir()]
embedded = post("/embeddings", model="e", input=[question, *texts])["data"]
asked, *vectors = (each["embedding"] for each in embedded)
ranked = sorted(zip(vectors, texts), key=lambda pair: -sum(a * b for a, b in zip(asked, pair[0])))
prompt = "\\n".join([text for _, text in ranked[: int(top)]] + [question])
reply = post("/chat/completions", model="gpt-4o", messages=[{"role": "user", "content": prompt}])
print(reply["choices"][0]["message"]["content"])
"""


def test_the_rag_guide_names_the_worse_retriever(project):
    project.write(".venv/bin/python", f"#!{sys.executable} -S\n{RETRIEVER}").chmod(0o755)
    follow_the_guide(project)


def judge(request):
    if "grades" in request.messages[0]["content"]:
        names = request.body["response_format"]["json_schema"]["schema"]["properties"]["grades"]["required"]
        return json.dumps({"grades": {name: {"reason": "r", "steps": [1], "score": 1} for name in names}})
    return json.dumps(
        {"reason": "r", "passed": '{"given_to_the_model": "shipped"}' in request.messages[-1]["content"]}
    )


def test_the_guide_to_production_traces(project):
    with ScriptedModel(judge) as model:
        project.env |= {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "dummy-key-for-the-mock"}
        scored, shown, judged, imported = follow(project, "docs/guides/production.md")
    assert "1/2 passed" in scored and "looks-it-up" in scored and "no-promises" in scored
    assert "get_order was never called" in shown
    assert "✔ c-101" in judged and "✗ c-102" in judged
    assert "Imported 1 task" in imported
    assert (project.root / "tasks/c-102/prompt.txt").read_text() == "Where is order 8?\n"
