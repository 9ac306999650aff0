PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint

demo: .venv/.product
	$(BIN)/shotloop demo

test: lint
	$(BIN)/pytest --quiet --numprocesses 3

lint: .venv/.tools .types/shotloop
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/.tools: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@ .venv/.product

# mypy cannot follow an editable install whose folders are mapped to other names.
.types/shotloop:
	mkdir -p .types
	ln -s .. $@
