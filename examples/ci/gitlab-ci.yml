# Save as .gitlab-ci.yml.
#   A merge request is gated on the baseline, whose model replies are replayed; without a key, offline.
#   A push to the default branch brings the baseline up to date, and pays only for the requests that changed.
#   A pipeline schedule runs a live gate, which sees a model that changed. "Run pipeline" records a new baseline.
# Set the CI/CD variables OPENAI_API_KEY, and AGENTGAUGE_SOURCE to what pip should install (a git URL or a wheel).
variables:
  AGENT: my-agent
  # The package registry takes a job's token on every tier, which the artifacts API does not.
  BASELINE: packages/generic/agentgauge/latest/baseline.db

.agentgauge:
  image: python:3.12
  before_script:
    - pip install "$AGENTGAUGE_SOURCE"
    # The agent, where config/agent.yaml looks for it. Pin its dependencies, or their changes show as yours.
    - python -m venv .venv
    - .venv/bin/pip install -r requirements.txt
    - |
      URL="$CI_API_V4_URL/projects/${CI_MERGE_REQUEST_PROJECT_ID:-$CI_PROJECT_ID}/$BASELINE"
      registry() { curl --fail --location --silent --show-error --header "JOB-TOKEN: $CI_JOB_TOKEN" "$@" "$URL"; }
  artifacts:
    when: always
    paths: [summary.md, results/]
    reports:
      junit: junit.xml

baseline:
  extends: .agentgauge
  resource_group: baseline
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && $CI_PIPELINE_SOURCE != "schedule"
  script:
    - if [ "$CI_PIPELINE_SOURCE" = push ] && registry --output baseline.db; then REPLAY=--replay=baseline.db; fi
    - agentgauge run --agent "$AGENT" --repeat 5 --label "$CI_COMMIT_SHA" --junit junit.xml $REPLAY
    - registry --upload-file "results/$AGENT"/runs/*.db

gate:
  extends: .agentgauge
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - registry --output baseline.db
    - if [ -z "$OPENAI_API_KEY" ]; then OFFLINE=--offline; fi
    - agentgauge gate --agent "$AGENT" --baseline baseline.db --replay --summary summary.md --junit junit.xml $OFFLINE
  artifacts:
    expose_as: agentgauge

live-gate:
  extends: .agentgauge
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - registry --output baseline.db
    - agentgauge gate --agent "$AGENT" --baseline baseline.db --summary summary.md --junit junit.xml
