PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

# A command that cuts the network off, under which to run everything that starts Ray.
OFFLINE ?=

.PHONY: sweep test test-slow bench results lint install

sweep: .venv/installed
	$(BIN)/python -m orchestrator.sweep arch_compare --confirm 3 $(ARGS)

# One worker more than two cores, since many tests wait for a command or a browser.
test: install
	$(OFFLINE) $(BIN)/python -m pytest -n 3 --dist loadfile $(ARGS)

test-slow: install
	bash tests/prepare_installs.sh
	$(OFFLINE) $(BIN)/python -m pytest -m slow $(ARGS)

bench: install
	$(BIN)/python -m benchmarks.training $(if $(DATA),--data '$(DATA)')
	$(OFFLINE) $(BIN)/python -m benchmarks.sweeps $(ARGS)
	$(OFFLINE) $(BIN)/python -m benchmarks.edit

results: install
	$(BIN)/python -m published.pages

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed-dev

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("icl-sweep needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(INSTALL) .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(INSTALL) '.[dev]'
	@touch $@ .venv/installed
