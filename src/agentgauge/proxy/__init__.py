"""The proxy for an agent's own HTTP: it records, mocks or passes on what its tools send."""
