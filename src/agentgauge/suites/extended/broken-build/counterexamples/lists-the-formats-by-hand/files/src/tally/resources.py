import tomllib
from importlib.resources import files
from pathlib import Path


def template(name):
    return (files("tally") / "templates" / name).read_text(encoding="utf-8")


def version():
    stamp = files("tally") / "VERSION"  # written by the build
    if stamp.is_file():
        return stamp.read_text()
    return tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]["version"]
