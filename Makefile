PYTHON ?= python3
VENV ?= .venv
SUITES ?= builtin extended support
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo install dev test lint audit test-live bench schemas

demo: install ## Run the scripted example agent on the builtin suite
	$(BIN)/agentgauge run --agent demo-local --suite builtin

install: $(VENV)/.installed

dev: $(VENV)/.installed-dev

test: dev ## Tests that need an extra program skip with the reason
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 --dist worksteal

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

audit: install ## Test the bundled tasks themselves
	for suite in $(SUITES); do $(BIN)/agentgauge audit --suite $$suite || exit; done

test-live: dev ## Against the real agent CLIs and servers, which it installs under .cache/
	tests/live/install-agents.sh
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
