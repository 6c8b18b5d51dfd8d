FROM localhost/agentgauge-test:1
WORKDIR /app
COPY app.log .
