"""Placeholders in config and prompts."""

import re
from collections.abc import Mapping

_PLACEHOLDER = re.compile(r"\{([a-z_]+)\}|\$([A-Za-z_][A-Za-z0-9_]*)")


def fill(text: str, placeholders: Mapping[str, str], variables: Mapping[str, str] | None = None) -> str:
    """Replace known `{placeholders}` and `$VARIABLES` in one pass; all else stays as written."""

    def value(match: re.Match[str]) -> str:
        known = placeholders if match[1] else variables or {}
        return known.get(match[1] or match[2], match[0])

    return _PLACEHOLDER.sub(value, text)
