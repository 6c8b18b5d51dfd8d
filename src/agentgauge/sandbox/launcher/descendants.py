"""Finds, measures and kills the descendants of a process."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable, Collection, Iterable

ARE_KNOWN = sys.platform == "linux"  # elsewhere orphans are not adopted, and only groups can be ended
_KERNEL_LISTS_CHILDREN = os.path.exists("/proc/thread-self/children")
_PAGE = os.sysconf("SC_PAGE_SIZE")


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:  # it has ended
        return b""


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _listed_children(pid: int) -> list[int]:
    threads = _names(f"/proc/{pid}/task")
    return [int(child) for name in threads for child in _read(f"/proc/{pid}/task/{name}/children").split()]


def _scanned_children() -> Callable[[int], list[int]]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, _names("/proc")):
        if fields := _read(f"/proc/{name}/stat").rpartition(b")")[2].split():
            children.setdefault(int(fields[1]), []).append(int(name))
    return lambda pid: children.pop(pid, [])


def below(pid: int, spared: Collection[int] = ()) -> list[int]:
    """The descendants of a process, parents before their children."""
    children = _listed_children if _KERNEL_LISTS_CHILDREN else _scanned_children()
    found = [pid]
    for parent in found:
        found += [child for child in children(parent) if child not in spared]
    return found[1:]


def is_below(pid: int, ancestor: int) -> bool:
    while pid > 1:
        fields = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
        if (pid := int(fields[1]) if fields else 0) == ancestor:
            return True
    return False


def kill_groups(leaders: Iterable[int]) -> None:
    for pid in leaders:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


def kill(pids: Iterable[int]) -> None:
    """Kills each with the group that it leads, which a process cannot outrun by forking."""
    for pid in pids:
        kill_groups([pid])
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)


def end_all(reap: Callable[[], object], spared: Collection[int] = ()) -> None:
    """Kills every descendant. Orphans come to this process, so none is left once it has no child."""
    deadline = time.monotonic() + 30  # a process stuck in the kernel dies when it comes out
    while (alive := below(os.getpid(), spared)) and time.monotonic() < deadline:
        kill(alive)
        time.sleep(0.001)
        reap()


def use_more_than(pids: Collection[int], limit: int) -> bool:
    """Whether the memory in use is over the limit. Node, Go and the JVM reserve far more than they use."""
    resident = {pid: int((_read(f"/proc/{pid}/statm").split() or [b"0", b"0"])[1]) * _PAGE for pid in pids}
    if sum(resident.values()) <= limit:
        return False
    # The quick sum counts mapped files, and shared pages once for each process.
    total = 0
    for pid, size in resident.items():
        lines = _read(f"/proc/{pid}/smaps_rollup").splitlines()
        shares = [int(line.split()[1]) for line in lines if line.startswith((b"Pss_Anon", b"Pss_Shmem"))]
        total += sum(shares) << 10 if shares else size
    return total > limit
