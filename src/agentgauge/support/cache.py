"""The user's cache folder, for things that are slow to build and can be rebuilt."""

import fcntl
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from agentgauge.support.product_variables import product_setting


def cache_folder(*parts: str) -> Path:
    shared = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    root = product_setting("CACHE_DIR") or f"{shared}/agentgauge"
    return Path(os.path.realpath(os.path.expanduser(root)), *parts)


def built_once(folder: Path, build: Callable[[Path], None]) -> Path:
    """Call `build` on the empty folder unless it is already built. Waits for a build in another process."""
    ready = folder.with_name(f"{folder.name}.ready")
    if ready.exists() and folder.is_dir():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(folder.with_name(f"{folder.name}.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (ready.exists() and folder.is_dir()):
            ready.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(exist_ok=True)
            build(folder)
            ready.touch()
    return folder
