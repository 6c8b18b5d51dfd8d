"""The JSON API, under /api."""

from agentgauge.web.routes import project, review, runs

ROUTERS = (runs.router, review.router, project.router)
