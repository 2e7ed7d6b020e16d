PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

# A command that cuts the network off, under which to run everything that starts Ray.
OFFLINE ?=

# JAX 0.11 needs a newer Python than the oldest that we support, and so an environment of its own.
JAX11_PYTHON ?= $(firstword $(wildcard $(HOME)/.pyenv/versions/3.12*/bin/python) python3.12)
JAX11 := build/jax11
JAX11_TESTS ?= tests/trainers tests/cluster/test_lowering.py tests/orchestrator/worker \
	tests/orchestrator/reopen tests/orchestrator/test_format_2.py tests/orchestrator/test_format_3.py \
	tests/orchestrator/test_sweep.py::test_a_format_1_store_opens_whole_and_extends

# The example that loads a saved model runs where there is PyTorch, and nothing of ours.
TORCH := build/torch

.PHONY: sweep test test-slow test-jax11 bench results reference lint install

sweep: .venv/installed
	$(BIN)/python -m orchestrator.sweep arch_compare --confirm 3 $(ARGS)

# One worker more than two cores, since many tests wait for a command or a browser.
test: install
	$(OFFLINE) $(BIN)/python -m pytest -n 3 --dist loadfile $(ARGS)

test-slow: install test-jax11 $(TORCH)/installed
	bash tests/prepare_installs.sh
	TORCH_PYTHON=$(abspath $(TORCH))/bin/python $(OFFLINE) $(BIN)/python -m pytest -m slow $(ARGS)

test-jax11: $(JAX11)/installed
	$(OFFLINE) $(JAX11)/bin/python -m pytest $(JAX11_TESTS)

# The extra that this machine's accelerator needs, if it has one. CUDA 13 needs driver 580, and
# drops cards older than Turing.
ACCELERATOR ?= $(or \
	$(shell nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null \
		| awk -F, '/^[0-9]/ {print ($$1 + 0 >= 580 && $$2 + 0 >= 7.5 ? "cuda" : "cuda12"); exit}'), \
	$(if $(wildcard /dev/accel[0-9] /dev/vfio/[0-9]),tpu))

ifneq ($(ACCELERATOR),)
bench: .venv/installed
	$(INSTALL) '.[$(ACCELERATOR)]'
	$(BIN)/python -m benchmarks.accelerator $(if $(DATA),--data '$(DATA)')
else
bench: install
	$(BIN)/python -m benchmarks.training $(if $(DATA),--data '$(DATA)')
	$(OFFLINE) $(BIN)/python -m benchmarks.sweeps $(ARGS)
	$(OFFLINE) $(BIN)/python -m benchmarks.edit
endif

results: install
	$(BIN)/python -m published.pages

reference: install
	$(BIN)/python -m docs.tables

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed-dev

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 15) or sys.exit("icl-sweep needs Python 3.11 to 3.14: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(INSTALL) .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(INSTALL) '.[dev]'
	@touch $@ .venv/installed

$(TORCH)/installed: constraints.txt
	$(PYTHON) -m venv $(TORCH)
	$(TORCH)/bin/python -m pip install --quiet --constraint constraints.txt torch==2.13.0 numpy safetensors
	@touch $@

# Without constraints.txt, as a user's `pip install` has it.
$(JAX11)/installed: pyproject.toml
	@$(JAX11_PYTHON) -c '' || { echo 'JAX 0.11 needs Python 3.12 or newer: give JAX11_PYTHON=PATH'; exit 1; }
	$(JAX11_PYTHON) -m venv $(JAX11)
	$(JAX11)/bin/python -m pip install --quiet --editable . 'jax==0.11.*' hypothesis pytest
	@touch $@
