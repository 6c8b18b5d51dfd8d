"""Other tools' task formats, each with the checks and hooks that it needs."""
