"""The operations that the command line, the console and Python callers share."""
