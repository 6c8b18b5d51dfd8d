"""The protections that a sandbox can enforce, as stable codes, and which of them this kernel supports."""

import os
import sys
from dataclasses import dataclass

from agentgauge.model.errors import UsageError
from agentgauge.sandbox.helpers import kernel_probe
from agentgauge.sandbox.launcher import landlock, probe

ABI_VARIABLE = "AGENTGAUGE_LANDLOCK_ABI"
NAMESPACES_VARIABLE = "AGENTGAUGE_NAMESPACES"

DESCRIPTIONS = {
    "environment": "Only the variables named in config reach a process",
    "descendants": "No process outlives its trial",
    "files": "Files are read and written only where granted",
    "privileges": "Capabilities are dropped, and none can be gained",
    "signals": "No process outside the trial can be signalled",
    "unix_sockets": "The host's Unix sockets cannot be reached",
    "metadata": "Modes and times of the host's files cannot be changed",
    "private_ipc": "Shared memory and terminals are the trial's own",
    "resources": "Memory, file size and the number of processes are capped",
    "no_network": "The network is off",
    "container": "Each trial runs in its own container",
}


@dataclass(frozen=True)
class KernelSupport:
    """What the native sandbox can enforce here."""

    landlock_abi: int  # 0 without Landlock
    seccomp: bool = False
    namespaces: bool = False
    supervisor: bool = False  # a launcher can answer system calls for its processes
    connections: bool = False  # `connect` among them

    def _offers(self) -> dict[str, bool]:
        abi = self.landlock_abi
        return {
            "environment": True,
            "descendants": sys.platform == "linux",
            "files": abi > 0,
            "privileges": abi > 0,
            "signals": abi >= landlock.ABI_SCOPES,
            "unix_sockets": abi >= landlock.ABI_UNIX or self.seccomp,
            "metadata": self.namespaces or self.supervisor,
            "private_ipc": self.namespaces,
            "resources": abi > 0,
        }

    @property
    def enforced(self) -> list[str]:
        return [code for code, offered in self._offers().items() if offered]

    @property
    def missing(self) -> list[str]:
        return [code for code, offered in self._offers().items() if not offered]


UNCONFINED = KernelSupport(0)


def _probed() -> int:
    return max(0, kernel_probe().wait())


def kernel_support() -> KernelSupport:
    """What this kernel supports. Two variables can lower it, to imitate an older or stricter system."""
    abi = landlock.abi_version()
    if highest := os.environ.get(ABI_VARIABLE):
        if not highest.isdecimal():
            raise UsageError(f"{ABI_VARIABLE} should be a whole number, not {highest!r}")
        abi = min(abi, int(highest))
    if not abi:
        return UNCONFINED
    return KernelSupport(
        abi,
        seccomp=bool(_probed() & probe.SECCOMP),
        namespaces=bool(_probed() & probe.NAMESPACES) and os.environ.get(NAMESPACES_VARIABLE) != "0",
        supervisor=bool(_probed() & probe.SUPERVISOR),
        connections=bool(_probed() & probe.CONNECTIONS),
    )
