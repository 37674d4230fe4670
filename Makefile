# Every target installs what it needs into $(VENV). `make test PYTHON=python3.13 VENV=.venv313` tests another Python.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: demo test test-all lint bench data

demo: $(VENV)/has-package
	$(BIN)/pdo-fit demo --out results/demo

test: $(VENV)/has-dev
	$(PYTEST) -m "not slow"

test-all: $(VENV)/has-dev
	$(PYTEST)

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/has-bench
	$(BIN)/python benchmarks/run.py

data: $(VENV)/has-package
	$(BIN)/pdo-fit simulate --design data/design.csv --model data/population.toml --participants 12 --seed 1 --out data/study

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-package: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
