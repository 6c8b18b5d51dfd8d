"""Packages for a task's environment, from a folder and not from an index."""

import importlib.metadata
import zipfile


def write_wheel(folder, name, files, requires=(), entry_points="", version="1.0"):
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {line}\n" for line in requires)
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": entry_points,
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, content in files.items():
            wheel.writestr(path, content)


PLUGIN = """import asyncio, inspect, pytest
def pytest_addoption(parser): parser.addini("await_tests", "", type="bool")
def pytest_pyfunc_call(pyfuncitem):
    if pyfuncitem.config.getini("await_tests") and inspect.iscoroutinefunction(pyfuncitem.obj):
        asyncio.run(pyfuncitem.obj())
        return True
"""


def offline_index(folder):
    """The variables with which environments are built from this Python's pytest, and two small packages.

    `awaiter` runs async tests, and needs `shop`, of which a release that holds every fix is on offer.
    """
    (wheels := folder / "wheels").mkdir(parents=True)
    for name in ("pytest", "pluggy", "iniconfig", "packaging", "pygments"):
        found = importlib.metadata.distribution(name)
        paths = [path for path in found.files if path.suffix == ".py" and not is_spare_lexer(str(path))]
        files = {str(path): path.read_binary() for path in paths}
        script = "[console_scripts]\npytest = pytest:console_main\n" * (name == "pytest")
        write_wheel(wheels, name, files, found.requires or (), script, found.version)
    write_wheel(wheels, "shop", {"shop/__init__.py": "RELEASED = True\n"}, version="9.0")
    write_wheel(wheels, "awaiter", {"awaiter.py": PLUGIN}, ["shop"], "[pytest11]\nawaiter = awaiter\n")
    return {
        "UV_FIND_LINKS": str(wheels),
        "UV_OFFLINE": "1",
        "UV_PYTHON_DOWNLOADS": "never",
        "UV_CACHE_DIR": str(folder / "uv"),
        "AGENTGAUGE_CACHE_DIR": str(folder / "cache"),
    }


def is_spare_lexer(path):
    """Compiling them would be most of the time."""
    return "/lexers/" in path and not path.endswith(("__init__.py", "_mapping.py", "python.py", "diff.py"))
