# Save as .github/workflows/agent-comment.yml, beside agent.yml.
# Posts the gate's summary on a pull request from a fork, whose own run cannot write. It runs none of the
# fork's code, and takes the pull request's number from GitHub, not from the artifact.
name: agent-comment

on:
  workflow_run:
    workflows: [agent]
    types: [completed]

permissions:
  actions: read
  pull-requests: write

jobs:
  comment:
    if: >-
      github.event.workflow_run.event == 'pull_request'
      && github.event.workflow_run.head_repository.full_name != github.repository
    runs-on: ubuntu-latest
    steps:
      - name: Post the summary
        run: |
          gh run download "$RUN" --name agentgauge --dir artifact || exit 0
          if [ ! -f artifact/summary.md ] || [ -L artifact/summary.md ]; then exit 0; fi
          number=$(gh pr view "$OWNER:$BRANCH" --json number --jq .number)
          head -c 65000 artifact/summary.md | gh pr comment "$number" --edit-last --create-if-none --body-file -
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          RUN: ${{ github.event.workflow_run.id }}
          OWNER: ${{ github.event.workflow_run.head_repository.owner.login }}
          BRANCH: ${{ github.event.workflow_run.head_branch }}
