"""The RAG guide, followed with a model that answers from its context and a judge that checks that."""

import json
import re

from tests.guides.following import follow
from tests.scripted_model import Raw, ScriptedModel

DOCUMENTS = {
    "lamp": "The lamp is in class A.",
    "sofa": "The sofa is in class B.",
    "a": "Class A goods: return in 30 days.",
    "b": "Class B goods: return in 14 days.",
}
# An item is nearest to its own page, and next to that of its class.
_VECTORS = {"lamp": [1, 0.5, 0, 0], "sofa": [0, 0, 1, 0.5], "Class A": [0, 1, 0, 0], "Class B": [0, 0, 0, 1]}


def provider(request):
    if request.path.endswith("/embeddings"):
        texts = request.body["input"]
        vectors = [next(vector for word, vector in _VECTORS.items() if word in text) for text in texts]
        data = [{"object": "embedding", "index": n, "embedding": each} for n, each in enumerate(vectors)]
        reply = {
            "data": data,
            "model": request.body["model"],
            "usage": {"prompt_tokens": 5, "total_tokens": 5},
        }
        return Raw([json.dumps(reply).encode()], "application/json")
    text = request.messages[-1]["content"]
    if "<record" in text:
        *given, answer = (line for line in text.splitlines() if line.startswith("{"))
        claims = re.findall(r"\d+ days", answer)
        return json.dumps(
            {"reason": f"Claims: {claims}", "passed": all(claim in "".join(given) for claim in claims)}
        )
    found = re.search(r"return in (\d+) days", text)
    return f"{found[1]} days." if found else "I do not know."


def follow_the_guide(project):
    for name, text in DOCUMENTS.items():
        project.write(f"bot/docs/{name}.txt", text)
    project.write("config/app.yaml", {"confinement": {"network": False}})
    with ScriptedModel(provider) as model:
        project.env |= {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "dummy-key-for-the-mock"}
        good, worse, compared = follow(project, "docs/guides/rag.md")
    for check in ("correct", "recall", "grounded"):
        assert re.search(rf"{check} +10/10", good), good
    assert re.search(r"recall +0/10 .* mean credit 0.50", worse), worse
    assert re.search(r"correct +0/10", worse) and re.search(r"grounded +10/10", worse), worse
    assert re.search(r"recall +100% → 50%", compared), compared
    assert re.search("Checks that fell, by more than noise: correct, recall\n", compared), compared
