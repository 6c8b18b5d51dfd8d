"""The built-in hooks."""

BUILT_IN = {
    "script": "agentgauge.trial.hooks.script:ScriptHook",
}
