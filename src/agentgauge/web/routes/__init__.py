"""The JSON API, under /api."""

from agentgauge.web.routes import project, runs

ROUTERS = (runs.router, project.router)
