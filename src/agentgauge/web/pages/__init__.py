"""The console's pages. Each view has its own address."""

from agentgauge.web.pages import analysis, project, runs

ROUTERS = (runs.router, analysis.router, project.router)
