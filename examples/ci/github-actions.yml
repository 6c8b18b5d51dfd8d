# Save as .github/workflows/agent.yml.
#   A pull request is gated on the baseline, whose model replies are replayed. A fork has no key, so is offline.
#   A push to main brings the baseline up to date, and pays only for the requests that changed.
#   The schedule runs a live gate, which sees a model that changed. A run by hand records a new baseline.
# Commit .github/agentgauge.txt with what pip should install: a git URL or a wheel. A fork gets no variables.
# A fork cannot comment either; github-fork-comment.yml does that for it.
name: agent

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1,4"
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
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Install agentgauge
        run: pip install -r .github/agentgauge.txt
      - name: Install the agent
        # Where config/agent.yaml looks for it. Pin its dependencies, or their changes show as yours.
        run: |
          python -m venv .venv
          .venv/bin/pip install -r requirements.txt

      - name: Fetch the baseline
        if: github.event_name != 'workflow_dispatch'
        uses: actions/cache/restore@v5
        with:
          path: baseline.db
          key: agentgauge-baseline-${{ github.event.pull_request.base.sha || github.sha }}-
          restore-keys: agentgauge-baseline-
          fail-on-cache-miss: ${{ github.event_name != 'push' }}

      - name: Record the baseline
        id: record
        if: github.event_name == 'push' || github.event_name == 'workflow_dispatch'
        run: |
          if [ -f baseline.db ]; then REPLAY=--replay=baseline.db; fi
          agentgauge run --agent "$AGENT" --repeat 5 --label "$GITHUB_SHA" --junit junit.xml $REPLAY
          cp "results/$AGENT"/runs/*.db baseline.db
          cp "results/$AGENT/report.md" summary.md
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - name: Keep the baseline
        if: steps.record.outcome == 'success'
        uses: actions/cache/save@v5
        with:
          path: baseline.db
          key: agentgauge-baseline-${{ github.sha }}-${{ github.run_id }}

      - name: Gate with replay
        if: github.event_name == 'pull_request'
        run: |
          if [ -z "$OPENAI_API_KEY" ]; then OFFLINE=--offline; fi
          agentgauge gate --agent "$AGENT" --baseline baseline.db --replay --summary summary.md --junit junit.xml $OFFLINE
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - name: Gate live
        if: github.event_name == 'schedule'
        run: |
          agentgauge gate --agent "$AGENT" --baseline baseline.db --summary summary.md --junit junit.xml
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}

      - name: Publish the summary
        if: ${{ !cancelled() && hashFiles('summary.md') != '' }}
        run: cat summary.md >> "$GITHUB_STEP_SUMMARY"
      - name: Publish the report and JUnit
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: agentgauge
          path: |
            results/
            junit.xml
            summary.md

  # A job of its own, so that the code under test never holds a token that can write.
  comment:
    needs: evaluate
    if: >-
      !cancelled() && github.event_name == 'pull_request'
      && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v7
        continue-on-error: true
        with:
          name: agentgauge
      - name: Post the summary
        if: hashFiles('summary.md') != ''
        run: head -c 65000 summary.md | gh pr comment "$NUMBER" --edit-last --create-if-none --body-file -
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NUMBER: ${{ github.event.pull_request.number }}
