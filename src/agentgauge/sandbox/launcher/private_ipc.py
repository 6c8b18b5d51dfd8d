"""System V shared memory, semaphores and message queues for systems without namespaces.

The supervisor creates each object without a key and keeps the trial's own table of keys.
It refuses the id of any other object.
"""

import contextlib
import errno

from . import libc
from .calls import Call

SYSTEM_V_CALLS = (
    *("shmget", "shmat", "shmctl"),
    *("semget", "semop", "semtimedop", "semctl"),
    *("msgget", "msgsnd", "msgrcv", "msgctl"),
)

_IPC_PRIVATE, _IPC_RMID, _IPC_CREAT, _IPC_EXCL = 0, 0, 0o1000, 0o2000


class PrivateIpc:
    def __init__(self) -> None:
        self._keys: dict[tuple[str, int], int] = {}  # by kind (shm, sem or msg) and id
        self._removed: set[int] = set()  # a removed segment can be attached for as long as it is in use

    def has_objects(self) -> bool:
        return bool(self._keys)

    def remove_all(self) -> None:
        while self._keys:
            (kind, number), _ = self._keys.popitem()
            with contextlib.suppress(OSError):
                libc.call(f"{kind}ctl", number, _IPC_RMID, 0)  # semctl takes the command third; it is 0 too
        self._removed.clear()

    def system_v(self, call: Call, name: str) -> None:
        kind, action, number = name[:3], name[3:], call.integer(0)
        if action == "get":
            return call.answer(self._get(call, kind))
        if (kind, number) not in self._keys and not (kind == "shm" and number in self._removed):
            raise OSError(errno.EINVAL, "")
        if action == "ctl" and call.integer(2 if kind == "sem" else 1) == _IPC_RMID:
            self._keys.pop((kind, number), None)
            if kind == "shm":
                self._removed.add(number)
        return call.proceed()  # the id is in a register, which the caller cannot change meanwhile

    def _get(self, call: Call, kind: str) -> int:
        key, sizes = call.integer(0), () if kind == "msg" else call.arguments[1:2]
        flags = call.integer(1 + len(sizes))
        if key != _IPC_PRIVATE:
            found = [number for (other, number), known in self._keys.items() if (other, known) == (kind, key)]
            if found and flags & _IPC_CREAT and flags & _IPC_EXCL:
                raise OSError(errno.EEXIST, "")
            if found:
                return found[0]
            if not flags & _IPC_CREAT:
                raise OSError(errno.ENOENT, "")
        number = libc.call(f"{kind}get", _IPC_PRIVATE, *sizes, flags)
        self._keys[kind, number] = key
        return number
