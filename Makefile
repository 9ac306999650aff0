PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test test-compat lint

demo: .venv/.product
	$(BIN)/shotloop demo

test: lint
	$(BIN)/pytest --quiet --numprocesses 3

# Real labscript, and a Windows Python under Wine. It needs Debian and micromamba.
test-compat: .venv/.tools .compat/labscript/.ready .compat/windows/.ready
	$(BIN)/pytest --quiet tests/compat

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

.compat/labscript/.ready: tests/compat/labscript-requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@

.compat/windows/.ready: pyproject.toml tests/compat/set_up_windows.sh | .venv/.tools
	tests/compat/set_up_windows.sh $(abspath $(@D))
	touch $@
