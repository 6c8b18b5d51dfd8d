"""The `import` commands: task folders from public suites, tables, traces and git commits."""
