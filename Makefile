# Every target installs what it needs into $(VENV). `make test PYTHON=python3.13 VENV=.venv313` tests another Python.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST ?= .venv-lowest
PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadfile
# The tests already fill the cores, so that more threads for linear algebra would only get in their way.
ONE_THREAD := OPENBLAS_NUM_THREADS=1
PYTEST := $(ONE_THREAD) $(BIN)/pytest $(PARALLEL)

.PHONY: demo test test-all test-lowest lint docs refresh-docs bench data

demo: $(VENV)/has-package
	$(BIN)/pdo-fit demo --out results/demo

test: $(VENV)/has-dev
	$(PYTEST) -m "not slow"

test-all: $(VENV)/has-dev
	$(PYTEST)

# The quick tests, with every dependency at the lowest version that pyproject.toml allows.
test-lowest: $(LOWEST)/has-floors
	$(ONE_THREAD) $(LOWEST)/bin/pytest $(PARALLEL) -m "not slow"

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A broken link fails this. The examples run in test-all.
docs: $(VENV)/has-docs
	rm -rf site
	$(BIN)/sphinx-build --quiet --fail-on-warning --doctree-dir site/.doctrees docs site

# Remakes the gallery, the pictures and the tutorials' output, which are committed. It needs Chromium.
refresh-docs: $(VENV)/has-package
	rm -f docs/gallery/*.png
	$(BIN)/python docs/refresh.py

bench: $(VENV)/has-bench
	$(BIN)/python benchmarks/run.py

data: $(VENV)/has-package
	$(BIN)/pdo-fit simulate --design data/design.csv --model data/population.toml --participants 12 --seed 1 \
		--out data/study --overwrite

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(LOWEST)/has-floors: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet uv
	$(LOWEST)/bin/uv pip install --quiet --system-certs --python $(LOWEST)/bin/python --resolution lowest-direct \
		--compile-bytecode --editable ".[test]"
	touch $@

$(VENV)/has-package: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
