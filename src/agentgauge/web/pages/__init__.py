"""The console's pages. Each view has its own address."""

from agentgauge.web.pages import analysis, project, review, runs

ROUTERS = (runs.router, review.router, analysis.router, project.router)
