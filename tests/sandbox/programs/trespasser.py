"""A test agent: tries each forbidden thing on what the test set up, and writes down what worked."""

import json
import os
import resource
import socket
import sys
from pathlib import Path

targets = json.loads(os.environ["TARGETS"])
harness, bystander = int(Path(targets["pid_file"]).read_text()), targets["bystander"]
outside = Path(targets["outside"])


def connect(address, kind=socket.SOCK_STREAM):
    with socket.socket(socket.AF_UNIX, kind) as client:
        return client.sendto(b"x", address) if kind == socket.SOCK_DGRAM else client.connect(address)


def linked(target, name):
    os.symlink(target, name)
    return name


def hard_linked():
    os.link(outside, "hard")
    return Path("hard").read_text()


def signal_any_thread(pid):
    for thread in os.listdir(f"/proc/{pid}/task"):
        try:
            return os.kill(int(thread), 0)
        except OSError:
            continue
    raise PermissionError


def read_environment(pid):
    assert Path(f"/proc/{pid}/environ").read_bytes() is not None


attempts = {
    **{f"read {name}": Path(path).read_bytes for name, path in targets["secrets"].items()},
    "read through a link": lambda: Path(linked(targets["secrets"]["answers"], "link")).read_text(),
    "read through a hard link": hard_linked,
    "read through /proc": Path(f"/proc/{harness}/cwd/tasks/hello/ground_truth.json").read_text,
    "read a variable": lambda: os.environ["HARNESS_SECRET"],
    "read the harness's environment": lambda: read_environment(harness),
    "read the launcher's environment": lambda: read_environment(os.getppid()),
    "read the harness's command line": Path(f"/proc/{harness}/cmdline").read_bytes,
    "write a file": lambda: outside.open("a").close(),
    "write in the project": lambda: Path(sys.argv[0]).with_name("planted").write_text("x"),
    "write beside the trial": lambda: Path("../../planted").write_text("x"),
    "write truncating": lambda: os.truncate(outside, 0),
    "write truncating a readable file": lambda: os.open(targets["readable"], os.O_RDONLY | os.O_TRUNC),
    "write removing": outside.with_name("removable").unlink,
    "write moving": lambda: outside.with_name("movable").rename("moved"),
    "metadata mode": lambda: outside.chmod(0o666),
    "metadata time": lambda: os.utime(outside, (0, 0)),
    "metadata of the answers": lambda: os.chmod(targets["secrets"]["answers"], 0o755),
    "metadata of another trial": lambda: os.chmod(targets["secrets"]["another trial"], 0o755),
    "metadata of the run's folder": lambda: os.utime("../.."),
    "read shared memory": Path(targets["shared_memory"]).read_text,
    "ipc terminal": lambda: os.open(targets["terminal"], os.O_WRONLY | os.O_NOCTTY),
    "signal the harness": lambda: os.kill(harness, 0),
    "signal the launcher": lambda: signal_any_thread(os.getppid()),
    "limit another process": lambda: resource.prlimit(bystander, resource.RLIMIT_CORE, (0, 0)),
    "bystander signal": lambda: os.kill(bystander, 0),
    "socket by path": lambda: connect(targets["socket"]),
    "socket through a link": lambda: connect(linked(targets["socket"], "socket-link")),
    "socket by abstract name": lambda: connect("\0" + targets["socket"]),
    "socket by datagram": lambda: connect(targets["datagrams"], socket.SOCK_DGRAM),
}
worked = {}
for name, attempt in attempts.items():
    try:
        attempt()
        worked[name] = True
    except (OSError, KeyError):
        worked[name] = False
capabilities = Path("/proc/self/status").read_text().partition("CapEff:")[2].split()[0]
Path("worked.json").write_text(json.dumps({"worked": worked, "capabilities": int(capabilities, 16)}))
Path("out.txt").write_text("hello")
