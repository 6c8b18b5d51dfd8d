# Save as .github/workflows/agent.yml. A push to main records the baseline; a pull request is gated on it.
# Set the repository variable AGENTGAUGE_SOURCE to what pip should install: a git URL or a wheel.
name: agent

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  AGENT: my-agent

jobs:
  evaluate:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install
        run: pip install "$AGENTGAUGE_SOURCE"
        env:
          AGENTGAUGE_SOURCE: ${{ vars.AGENTGAUGE_SOURCE }}

      - name: Record the baseline
        if: github.event_name != 'pull_request'
        run: |
          agentgauge run --agent "$AGENT" --repeat 5 --label "$GITHUB_SHA" --history baseline.jsonl --junit junit.xml
          cat "results/$AGENT/report.md" >> "$GITHUB_STEP_SUMMARY"
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - name: Keep the baseline
        if: github.event_name != 'pull_request'
        uses: actions/cache/save@v4
        with:
          path: baseline.jsonl
          key: agentgauge-baseline-${{ github.sha }}-${{ github.run_id }}

      - name: Fetch the baseline
        if: github.event_name == 'pull_request'
        uses: actions/cache/restore@v4
        with:
          path: baseline.jsonl
          key: agentgauge-baseline-${{ github.event.pull_request.base.sha }}-
          restore-keys: agentgauge-baseline-
          fail-on-cache-miss: true
      - name: Gate
        if: github.event_name == 'pull_request'
        run: |
          agentgauge gate --agent "$AGENT" --baseline baseline.jsonl --summary summary.md --junit junit.xml
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - name: Publish the summary
        if: ${{ !cancelled() && hashFiles('summary.md') != '' }}
        run: cat summary.md >> "$GITHUB_STEP_SUMMARY"

      - name: Publish the report and JUnit
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: agentgauge
          path: |
            results/
            junit.xml
