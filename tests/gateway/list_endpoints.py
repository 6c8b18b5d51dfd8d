"""Prints endpoints.txt. Run it with a Python that has openai, anthropic and google-genai installed."""

import re
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

GENERATED_CALL = r'self\._(get_api_list|get|post|put|patch|delete)\(\s*(?:path_template\(\s*)?f?"([^"?]+)'
GOOGLE_CALLS = (
    r'method="(\w+)",\s*path="([^"?]+)',
    r"""path = '([^'?]+)[^']*'.{0,1500}?\.(?:async_)?request(?:_streamed)?\(\s*'(\w+)'""",
)


def sources(package, folder=""):
    files = Path(find_spec(package).origin).parent.joinpath(folder).rglob("*.py")
    return "\n".join(file.read_text() for file in files if "tests" not in file.parts)


def endpoints():
    for method, path in re.findall(GENERATED_CALL, sources("openai", "resources")):
        yield "openai", method.split("_")[0], f"/v1{path}"
    for method, path in re.findall(GENERATED_CALL, sources("anthropic", "resources")):
        yield "anthropic", method.split("_")[0], path
    google = sources("google.genai")
    for method, path in re.findall(GOOGLE_CALLS[0], google):
        yield "gemini", method, path.replace("{api_version}", "v1beta")
    for path, method in re.findall(GOOGLE_CALLS[1], google, re.DOTALL):
        yield "gemini", method, "/v1beta/" + path.replace("{model}", "models/MODEL")


if __name__ == "__main__":
    print("#", ", ".join(f"{name} {version(name)}" for name in ("openai", "anthropic", "google-genai")))
    methods = {}
    for provider, method, path in endpoints():
        methods.setdefault((provider, re.sub(r"\{+[^}]*\}+", "ID", path)), set()).add(method.upper())
    for (provider, path), found in sorted(methods.items()):
        print(provider, path, *sorted(found))
