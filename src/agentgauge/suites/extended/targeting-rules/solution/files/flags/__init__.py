from flags.config import load
from flags.errors import ConfigError, RuleError, UnknownFlag

__all__ = ["ConfigError", "RuleError", "UnknownFlag", "load"]
