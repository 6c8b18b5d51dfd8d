"""Tells you whether your AI agent really works, and whether it got worse."""

import importlib.util
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

if TYPE_CHECKING:
    from agentgauge.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        """The Python API is loaded on first use, so that the command line starts without it."""
        is_module = name != "__all__" and (
            name.startswith("_") or importlib.util.find_spec(f"{__name__}.{name}")
        )
        api = None if is_module else importlib.import_module(f"{__name__}.api")
        if api is None or name not in ("__all__", *api.__all__):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(api, name)
