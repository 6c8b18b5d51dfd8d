# Save as .gitlab-ci.yml. The default branch records the baseline; a merge request is gated on it.
# Set the CI/CD variable AGENTGAUGE_SOURCE to what pip should install (a git URL or a wheel), and your agent's key.
variables:
  AGENT: my-agent

.agentgauge:
  image: python:3.12
  before_script:
    - pip install "$AGENTGAUGE_SOURCE"
  artifacts:
    when: always
    paths: [results/, baseline.jsonl, summary.md]
    reports:
      junit: junit.xml

baseline:
  extends: .agentgauge
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - agentgauge run --agent "$AGENT" --repeat 5 --label "$CI_COMMIT_SHA" --history baseline.jsonl --junit junit.xml

gate:
  extends: .agentgauge
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    # From the latest successful pipeline of the default branch.
    - >-
      curl --fail --location --silent --show-error --output baseline.jsonl
      "$CI_API_V4_URL/projects/$CI_PROJECT_ID/jobs/artifacts/$CI_DEFAULT_BRANCH/raw/baseline.jsonl?job=baseline&job_token=$CI_JOB_TOKEN"
    - agentgauge gate --agent "$AGENT" --baseline baseline.jsonl --summary summary.md --junit junit.xml
  artifacts:
    expose_as: agentgauge
    paths: [summary.md, results/]
