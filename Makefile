PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BENCHMARKS := $(basename $(notdir $(shell grep -l '^if __name__' benchmarks/*.py)))

.PHONY: demo test lint docs notebooks benchmarks

demo: $(VENV)/.plot
	$(BIN)/python -m isl_jax.demo

test: $(VENV)/.test
	$(BIN)/python -m pytest -n auto --maxprocesses 4 $(PYTEST_OPTIONS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.plot
	$(BIN)/python docs/build_api.py

# OPTIONS=--inplace keeps the new outputs.
notebooks: $(patsubst notebooks/%.ipynb,notebook-%,$(wildcard notebooks/*.ipynb))

notebook-%: $(VENV)/.notebooks
	PATH="$(abspath $(BIN)):$$PATH" env -u MPLBACKEND jupyter execute $(OPTIONS) notebooks/$*.ipynb

# OPTIONS=--quick checks that every script runs.
benchmarks: $(addprefix benchmark-,$(BENCHMARKS))

benchmark-%: $(VENV)/.bench
	$(BIN)/python -m benchmarks.$* $(OPTIONS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp for each installed extra.
.PRECIOUS: $(VENV)/.%
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
