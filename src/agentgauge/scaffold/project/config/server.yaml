# yaml-language-server: $schema=schemas/server.schema.json
# Read by `agentgauge serve` alone.
host: 127.0.0.1
port: 8787
concurrency: 4
