"""The ways to reach an agent."""

BUILT_IN = {
    "local_process": "agentgauge.connectors.local_process:LocalProcess",
    "openai_compatible": "agentgauge.connectors.openai_compatible.connector:OpenAICompatible",
    "generic_http": "agentgauge.connectors.generic_http.connector:GenericHttp",
    "mcp": "agentgauge.connectors.mcp_agent:McpAgent",
    "acp": "agentgauge.connectors.acp_agent.connector:AcpAgent",
    "claude-code": "agentgauge.connectors.presets.claude_code:ClaudeCode",
    "codex": "agentgauge.connectors.presets.codex:Codex",
    "gemini-cli": "agentgauge.connectors.presets.gemini_cli:GeminiCli",
    "qwen-code": "agentgauge.connectors.presets.qwen_code:QwenCode",
    "opencode": "agentgauge.connectors.presets.opencode:Opencode",
    "mini-swe-agent": "agentgauge.connectors.presets.mini_swe_agent:MiniSweAgent",
    "demo": "agentgauge.connectors.demo:Demo",
    "reference": "agentgauge.connectors.reference:Reference",
    "noop": "agentgauge.connectors.reference:Noop",
}
