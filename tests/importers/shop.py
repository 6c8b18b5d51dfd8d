"""A small project with a history: a src layout, a generated version file, and async tests."""

import subprocess
from pathlib import Path

PYPROJECT = """[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
[dependency-groups]
test = ["awaiter"]
docs = ["no-such-package"]
[tool.pytest.ini_options]
await_tests = true
testpaths = ["tests"]
"""
BACKEND = """import os, subprocess, zipfile
def build_editable(folder, *args, **options):
    version = subprocess.check_output(["git", "describe", "--tags"], text=True).strip()[1:]
    with open("src/shop/_version.py", "w") as file:
        file.write(f"VERSION = {version!r}\\n")
    name, info = f"shop-{version}-py3-none-any.whl", f"shop-{version}.dist-info"
    with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
        wheel.writestr("shop.pth", os.path.abspath("src"))
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\\nName: shop\\nVersion: {version}\\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr(f"{info}/entry_points.txt", "[console_scripts]\\nshop = shop:main\\n")
        wheel.writestr(f"{info}/RECORD", "")
    return name
"""
INIT = "from ._version import VERSION\ndef main(): print('shop', VERSION)\n"
OLD_TESTS = """import importlib.metadata, subprocess, shop
from shop.prices import total
def test_empty(): assert total([]) == 0
def test_version(): assert shop.VERSION == importlib.metadata.version("shop") == "1.2"
def test_command(): assert subprocess.check_output(["shop"]) == b"shop 1.2\\n"
def test_never_passes(): assert False
"""
WRONG_TOTAL = "def total(prices):\n    return max(prices, default=0)\n"
RIGHT_TOTAL = "def total(prices):\n    return sum(prices)  # the-fix\n"


class History:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q")

    def git(self, *arguments):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments]
        return subprocess.check_output(command, cwd=self.folder, text=True).strip()

    def commit(self, message, files):
        """None deletes a file."""
        for path, text in files.items():
            (file := self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            file.unlink() if text is None else file.write_text(text)
        self.git("add", "--", *files)
        self.git("commit", "-q", "-m", message)
        return self.git("rev-parse", "HEAD")


def shop_with_one_fix(folder):
    history = History(folder)
    start = {"pyproject.toml": PYPROJECT, "backend.py": BACKEND, "README.md": "A shop.\n"}
    start |= {"src/shop/__init__.py": INIT, "src/shop/prices.py": WRONG_TOTAL, "src/shop/old.py": "X = 1\n"}
    start |= {".gitignore": "_version.py\n", "tests/test_old.py": OLD_TESTS, "docs/test_not.py": "1 / 0\n"}
    history.commit("Start", start)
    history.git("tag", "v1.2")
    history.commit(
        "Add up the prices in {workspace}\n\nSigned-off-by: a <a@example.com>",
        {
            "src/shop/prices.py": RIGHT_TOTAL,
            "README.md": "A shop that can add.\n",
            "tests/test_total.py": "from shop.prices import total\n"
            "async def test_sum(): assert total([1, 2]) == 3\n",
        },
    )
    return history
