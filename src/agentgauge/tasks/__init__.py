"""Task folders of every format, loaded and selected; importers of public suites."""

# A folder goes to the first format that recognises it.
BUILT_IN = {
    "harness-bench": "agentgauge.tasks.harness_bench:HarnessBenchFormat",
    "agentgauge": "agentgauge.tasks.native:NativeFormat",
    "harbor": "agentgauge.tasks.harbor:HarborFormat",
}
