PYTHON ?= python3
VENV ?= .venv
SUITES ?= builtin extended support
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 --dist worksteal
QUICK := test_layout.py answers api calibration config llm model reports store support scoring/judge \
	cli/test_compare.py cli/test_daily_loop.py cli/test_trend.py connectors/test_generic_http.py \
	connectors/test_message_lists.py conversations/test_user.py gateway/test_steps.py \
	regression/test_gate_source.py regression/test_released_baselines.py regression/test_selection.py \
	replay/test_matching.py runner/test_rescore.py sandbox/test_grants.py \
	scoring/checks/test_data.py scoring/checks/test_files_and_answers.py security/test_built_in_rules.py \
	stats/test_statistics.py tasks/test_native.py tasks/test_tables.py web/test_pages.py

.PHONY: demo install dev quick test lint audit test-live bench schemas

demo: install ## Run the scripted example agent on the builtin suite
	$(BIN)/agentgauge run --agent demo-local --suite builtin

install: $(VENV)/.installed

dev: $(VENV)/.installed-dev

quick: dev ## The fast tests of every layer
	$(PYTEST) $(addprefix tests/,$(QUICK))

test: dev ## Tests that need an extra program skip with the reason
	$(PYTEST)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

audit: install ## Test the bundled tasks themselves
	for suite in $(SUITES); do $(BIN)/agentgauge audit --suite $$suite || exit; done

test-live: dev ## Against the real agent CLIs and servers, which it installs under .cache/
	tests/live/install-agents.sh
	tests/live/install-services.sh
	tests/live/install-tracing.sh
	tests/live/setup_servers.sh
	$(BIN)/python -m pytest tests/live

bench: dev ## Beside a bare loop, and the peers that are installed
	$(BIN)/python -m benchmarks.harness

schemas: install ## Bring schemas/ up to date
	$(BIN)/python -c "import pathlib, agentgauge.cli.init as s; s.write_schemas(pathlib.Path('schemas'))"

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[dev]'
	@# The tests do not use this pytest plug-in, and every pytest check of a trial would spend 0.3 s to load it.
	sed -i '/^\[pytest11\]/,/^$$/d' $(VENV)/lib/*/site-packages/schemathesis-*.dist-info/entry_points.txt
	touch $@ $(VENV)/.installed
