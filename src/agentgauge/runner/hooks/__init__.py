"""The built-in hooks."""

BUILT_IN = {
    "script": "agentgauge.runner.hooks.script:ScriptHook",
}
