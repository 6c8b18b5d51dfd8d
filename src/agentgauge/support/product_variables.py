"""agentgauge's own environment variables, each of which has a `GCAGENTEVAL_` spelling too."""

import os


def product_variable(suffix: str) -> str | None:
    """The name under which `AGENTGAUGE_<suffix>` is set, unless it is unset or blank."""
    names = (f"{prefix}_{suffix}" for prefix in ("AGENTGAUGE", "GCAGENTEVAL"))
    return next((name for name in names if os.environ.get(name, "").strip()), None)


def product_setting(suffix: str) -> str | None:
    name = product_variable(suffix)
    return name and os.environ[name].strip()
