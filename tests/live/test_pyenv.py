"""pip in the sandbox, on a machine whose Python comes from pyenv."""

import os
import subprocess
import zipfile

import pytest

from tests.project import needs
from tests.sandbox.lab import Lab


@pytest.fixture
def lab(project):
    lab = Lab(project)
    yield lab
    lab.close()


@needs("pyenv")
def test_pip_installs_through_a_pyenv_shim(lab, monkeypatch):
    monkeypatch.setenv("AGENTGAUGE_NAMESPACES", "0")  # pip then takes pyenv's Python for writable
    root = subprocess.run(["pyenv", "root"], capture_output=True, text=True, check=True).stdout.strip()
    monkeypatch.setenv("PATH", f"{root}/shims:{os.environ['PATH']}")
    box = lab.box()
    files = {
        "tiny.py": "",
        "tiny-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n",
        "tiny-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "tiny-1.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(box.workspace / "tiny-1-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    finished = lab.run(box, "pip install --no-index *.whl", env={"PYTHONUSERBASE": str(box.root / "home")})
    assert finished.exit_code == 0, finished.stderr
    assert list(box.root.glob("home/lib/*/site-packages/tiny.py"))
