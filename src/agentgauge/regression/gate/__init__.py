"""The sequential regression gate. docs/gate.md gives the method."""
