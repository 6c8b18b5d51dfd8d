"""Makes one IPC object of each kind under a key, or tells which of those it can reach."""

import ctypes
import os
import sys

libc = ctypes.CDLL(None)
queues = libc if hasattr(libc, "mq_open") else ctypes.CDLL("librt.so.1")
libc.shmat.restype = ctypes.c_long
CREATE, NO_WAIT, GET_VALUE, SET_VALUE = 0o3600, 0o4000, 12, 16

action, key, *ids = sys.argv[1], *map(int, sys.argv[2:])
name = b"/%d" % key
flags = CREATE if action == "make" else 0
shm, sem, msg = ids or (libc.shmget(key, 64, flags), libc.semget(key, 1, flags), libc.msgget(key, flags))
if action == "make":
    ctypes.memmove(libc.shmat(shm, None, 0), b"shm", 3)
    libc.semctl(sem, 0, SET_VALUE, 7)
    queues.mq_open(name, os.O_CREAT | os.O_WRONLY, 0o600, None)
    for _ in range(3):
        libc.msgsnd(msg, b"\1\0\0\0\0\0\0\0msg", 3, 0)
    assert libc.shmget(key, 64, CREATE) == -1
    print(shm, sem, msg)
else:
    text = ctypes.create_string_buffer(16)
    reached = {
        "shm": (address := libc.shmat(shm, None, 0)) != -1 and ctypes.string_at(address) == b"shm",
        "sem": libc.semctl(sem, 0, GET_VALUE) == 7,
        "msg": libc.msgrcv(msg, text, 3, 0, NO_WAIT) == 3,
        "queue": queues.mq_unlink(name) == 0,
    }
    print(*(kind for kind, found in reached.items() if found))
