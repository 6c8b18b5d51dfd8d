"""Loads and selects tasks, from task folders and data files."""

# A folder goes to the first format that recognises it.
BUILT_IN = {
    "harness-bench": "agentgauge.formats.harness_bench.format:HarnessBenchFormat",
    "agentgauge": "agentgauge.tasks.native:NativeFormat",
    "harbor": "agentgauge.formats.harbor.format:HarborFormat",
    "tau-bench": "agentgauge.formats.tau_bench.first:TauBenchFormat",
    "tau2-bench": "agentgauge.formats.tau_bench.successor:Tau2BenchFormat",
}
