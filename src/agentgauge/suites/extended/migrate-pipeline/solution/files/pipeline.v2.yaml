version: 2
jobs:
  lint:
    container: {name: python, tag: "3.10"}
    steps:
      - run: pip install -r requirements.txt
      - run: ruff check .
    env: {CI: "true", PYTHON_VERSION: "3.10", LOG_LEVEL: info}
    timeout_seconds: 900
    attempts: 1
    after: []
  unit:
    container: {name: python, tag: "3.10"}
    steps:
      - run: pip install -r requirements.txt
      - run: pytest tests/unit
    env: {CI: "true", PYTHON_VERSION: "3.10", LOG_LEVEL: debug, DB_PORT: "5432"}
    timeout_seconds: 1500
    attempts: 2
    after: [lint]
  integration:
    container: {name: "registry.internal:5000/ci/heavy", tag: latest}
    steps:
      - run: pip install -r requirements.txt
      - run: ./ci/start-db.sh
      - run: "pytest tests/integration -m 'not flaky' # see the wiki"
    env: {CI: "true", PYTHON_VERSION: "3.10", LOG_LEVEL: info, DB_HOST: db}
    timeout_seconds: 5400
    attempts: 3
    after: [lint]
  docs:
    container: {name: node, tag: latest}
    steps:
      - run: npm run docs
    env: {CI: "true", PYTHON_VERSION: "3.10", LOG_LEVEL: info}
    timeout_seconds: 300
    attempts: 1
    after: []
  package:
    container: {name: "registry.internal:5000/ci/heavy", tag: latest}
    steps:
      - run: pip install -r requirements.txt
      - run: ./ci/login.sh
      - run: ./ci/whoami.sh
      - run: python -m build
    env: {CI: "true", PYTHON_VERSION: "3.10", LOG_LEVEL: debug, DB_PORT: "5432"}
    timeout_seconds: 1500
    attempts: 1
    after: [docs, integration, unit]
  staging:
    container: {name: "registry.internal:5000/ci/deployer", tag: "2.40"}
    steps:
      - run: ./ci/login.sh
      - run: ./ci/whoami.sh
      - run: ./ci/deploy.sh staging
    env: {CI: "true", LOG_LEVEL: info, REGION: "no", UMASK: "022"}
    timeout_seconds: 600
    attempts: 1
    after: [package]
  production:
    container: {name: "registry.internal:5000/ci/deployer", tag: "2.40"}
    steps:
      - run: ./ci/login.sh
      - run: ./ci/whoami.sh
      - run: ./ci/deploy.sh production --wait
    env: {CI: "true", LOG_LEVEL: info, REGION: se, UMASK: "022", CANARY_SHARE: "0.50"}
    timeout_seconds: 600
    attempts: 1
    after: [integration, staging, unit]
