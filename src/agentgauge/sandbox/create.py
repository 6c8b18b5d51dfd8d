"""Makes the sandbox that the settings name."""

from agentgauge.model.errors import UsageError
from agentgauge.model.process import Sandbox, SandboxSettings
from agentgauge.sandbox.local import LocalSandbox
from agentgauge.sandbox.protections import UNCONFINED, kernel_support


def create_sandbox(settings: SandboxSettings) -> Sandbox:
    """Raises `UsageError` where this machine cannot provide it."""
    if settings.kind == "container":
        from agentgauge.sandbox.container.sandbox import ContainerSandbox  # most runs never need it

        return ContainerSandbox(settings)
    if settings.kind == "none":
        return LocalSandbox(settings, UNCONFINED)
    kernel = kernel_support()
    if not kernel.landlock_abi and not settings.trusted:
        raise UsageError(
            "this system has no Landlock (Linux 5.13 or newer), so the native sandbox cannot confine the "
            "agent; use --sandbox container, or --sandbox none to run it unconfined"
        )
    if kernel.landlock_abi and not (settings.confinement.network or kernel.seccomp):
        raise UsageError("the native sandbox cannot switch the network off here; use --sandbox container")
    return LocalSandbox(settings, kernel)
