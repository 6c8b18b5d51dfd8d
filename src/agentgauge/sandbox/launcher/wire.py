"""The messages between agentgauge, the fork server and the launchers."""

import marshal
import os
import socket
from typing import Any, NamedTuple

Message = tuple[Any, ...]

# To a launcher.
SPAWN = 0  # job, argv, env, cwd, root, folders to make, paths to read, ports, which streams are descriptors
KILL = 1  # job
STOP = 2
# From a launcher.
STARTED = 3  # job
OUTPUT = 4  # job, 1 or 2, bytes
EXITED = 5  # job, exit code, the cap that it exceeded, whether the launcher can be reused
FAILED = 6  # job, the step that failed, errno, whether the launcher can be reused
STOPPED = 7  # whether the launcher can be reused
BROKEN = 8  # why it cannot work at all

_HEADER = 4


class Limits(NamedTuple):
    """What the launchers of a run enforce. Paths are real, with no link in them."""

    abi: int
    seccomp: bool
    namespaces: bool
    supervisor: bool  # the launcher can answer system calls for its processes
    connections: bool  # `connect` among them
    network: bool
    shared_memory: bool  # not where the project itself lies there
    memory_mb: int
    file_size_mb: int
    work_dir: str
    read: list[str]
    listed: list[str]  # folders that can be listed, though their files cannot be read
    write: list[str]
    masks: list[str]
    read_if_masked: list[str]
    stand_ins: dict[str, str]  # for a hidden file, the one that is read in its place

    @property
    def ports_only(self) -> bool:
        """Whether the supervisor has to restrict TCP to the ports of a trial's services."""
        return not self.network and not self.namespaces and self.supervisor and self.connections


def pack(message: Message) -> bytes:
    body = marshal.dumps(message)
    return len(body).to_bytes(_HEADER, "little") + body


class Inbox:
    """Splits a stream into messages, and keeps the file descriptors that come with them."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._buffer = bytearray()
        self.descriptors: list[int] = []

    def receive(self) -> list[Message] | None:
        """The messages that have arrived; None once the other end has closed."""
        try:
            data, descriptors, _, _ = socket.recv_fds(self._channel, 1 << 16, 2)
        except BlockingIOError:
            return []
        except ConnectionError:
            return None
        if not data:
            return None
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
            self.descriptors.append(descriptor)
        buffer, messages = self._buffer, []
        buffer += data
        while len(buffer) >= (end := _HEADER + int.from_bytes(buffer[:_HEADER], "little")):
            messages.append(marshal.loads(buffer[_HEADER:end]))
            del buffer[:end]
        return messages
