"""The words of agentgauge as types, the scoring rules and the extension points. No I/O."""
