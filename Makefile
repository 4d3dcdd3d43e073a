PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PINNED := install --quiet --constraint constraints.txt

# uv compiles nothing, so unless bytecode is kept, every new process compiles torch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run dev test lint docs

run: $(VENV)/.installed
	$(BIN)/gtbench run

dev: $(VENV)/.installed-dev

test: dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(PYTEST_FLAGS)

lint: dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed
	$(BIN)/python docs/generate.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip $(PINNED) --editable .
	touch $@

# pip takes minutes over these packages. uv is given the local wheels that pip would use.
$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip $(PINNED) uv
	$(BIN)/uv pip $(PINNED) --python $(BIN)/python $(PIP_FIND_LINKS:%=--find-links %) --editable '.[dev]'
	touch $@ $(VENV)/.installed
