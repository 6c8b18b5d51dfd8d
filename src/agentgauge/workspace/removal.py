"""Removes a sandbox folder, whatever the agent left in it."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from agentgauge.support.pacing import FILE_COST, in_thread, paced


async def remove_tree(root: Path) -> None:
    """Call it only once no process of the trial is left to swap a folder for a link."""
    try:
        await paced(_remove(str(root)))
    except OSError:
        await in_thread(lambda: _force(root))


def _remove(root: str) -> Iterator[int]:
    folders = [root]
    for folder in folders:
        with os.scandir(folder) as items:
            for item in items:
                yield FILE_COST // 2
                if item.is_dir(follow_symlinks=False):
                    folders.append(item.path)
                else:
                    os.unlink(item.path)
    for folder in reversed(folders):
        os.rmdir(folder)


def _force(root: Path) -> None:
    """For locked folders, and paths longer than the kernel takes in one call."""
    if os.path.lexists(root):
        for command in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
            subprocess.run([*command, root], stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False)
