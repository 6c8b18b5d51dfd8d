"""Changes a file's mode, owner, times and attributes in every way, and prints how each try ended."""

import ctypes
import errno
import fcntl
import json
import os
import struct
import sys

path = sys.argv[1]
folder, name = os.open(os.path.dirname(path), os.O_PATH), os.path.basename(path)
file = os.open(path, os.O_RDONLY)
os.symlink(path, link := f"link{os.getpid()}")
owner = os.getuid(), os.getgid()
library = ctypes.CDLL(None, use_errno=True)
library.prctl(4, 0, 0, 0, 0)  # not dumpable, as some agent CLIs make themselves
GET_FLAGS, SET_FLAGS, NO_DUMP = 0x80086601, 0x40086602, 0x40


def system_call(number, *arguments):
    if library.syscall(number, *arguments):
        raise OSError(ctypes.get_errno(), "")


def set_flag():
    (flags,) = struct.unpack("i", fcntl.ioctl(file, GET_FLAGS, bytes(4)))
    fcntl.ioctl(file, SET_FLAGS, struct.pack("i", flags | NO_DUMP))


tries = {
    "chmod": lambda: os.chmod(path, 0o701),
    "chmod by a link": lambda: os.chmod(link, 0o702),
    "chmod by /proc": lambda: os.chmod(f"/proc/self/fd/{file}", 0o703),
    "chmod by ..": lambda: os.chmod(os.path.relpath(path), 0o704),
    "fchmodat": lambda: os.chmod(name, 0o705, dir_fd=folder),
    "lchmod": lambda: os.chmod(path, 0o706, follow_symlinks=False),
    "fchmod": lambda: os.chmod(file, 0o707),
    "chown": lambda: os.chown(path, *owner),
    "lchown": lambda: os.lchown(path, *owner),
    "fchown": lambda: os.chown(file, -1, -1),
    "fchownat": lambda: os.chown(name, *owner, dir_fd=folder),
    "touch": lambda: os.utime(path),
    "futimens": lambda: os.utime(file, (1, 1)),
    "setxattr": lambda: os.setxattr(path, "user.a", b"1"),
    "fsetxattr": lambda: os.setxattr(file, "user.b", b""),
    "lsetxattr": lambda: os.setxattr(path, "user.c", b"3", follow_symlinks=False),
    "removexattr": lambda: os.removexattr(path, "user.a"),
    "fremovexattr": lambda: os.removexattr(file, "user.b"),
    "chattr": set_flag,
}
if os.uname().machine == "x86_64":
    tries["utime"] = lambda: system_call(132, path.encode(), struct.pack("2q", 2, 2))
    tries["utimes"] = lambda: system_call(235, path.encode(), struct.pack("4q", 3, 0, 3, 0))
    tries["futimesat"] = lambda: system_call(261, folder, name.encode(), struct.pack("4q", 4, 0, 4, 0))
tries["utimensat"] = lambda: os.utime(name, ns=(5, 1_000_000_000), dir_fd=folder)
endings = {}
for label, change in tries.items():
    try:
        change()
        endings[label] = [oct(os.stat(path).st_mode), label == "touch" or min(os.stat(path).st_mtime, 9)]
    except OSError as error:
        endings[label] = errno.errorcode[error.errno]
print(json.dumps(endings))
