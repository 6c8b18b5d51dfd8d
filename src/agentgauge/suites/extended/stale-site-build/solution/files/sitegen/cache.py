import json


class Cache:
    """The output files that builds have made, and what `convert` gave for each text."""

    def __init__(self, out):
        self._path = out / ".cache.json"
        try:
            stored = json.loads(self._path.read_text())
        except (FileNotFoundError, ValueError):
            stored = {}
        self.outputs = stored.get("outputs", [])
        self._known = stored.get("converted", {})
        self._used = {}

    def converted(self, text, convert):
        self._used[text] = self._known[text] if text in self._known else convert(text)
        return self._used[text]

    def save(self, outputs):
        self._path.write_text(json.dumps({"outputs": outputs, "converted": self._used}))
