"""Shared types, the scoring rules and the base classes of extensions. No I/O."""
