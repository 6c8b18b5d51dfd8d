import importlib


def names():
    return ["plain", "table"]


def render(name, rows):
    return importlib.import_module(f"{__name__}.{name}").render(rows)
