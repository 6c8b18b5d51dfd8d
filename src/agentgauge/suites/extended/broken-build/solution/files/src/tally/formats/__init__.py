import importlib
import pkgutil


def names():
    return sorted(module.name for module in pkgutil.iter_modules(__path__))


def render(name, rows):
    return importlib.import_module(f"{__name__}.{name}").render(rows)
