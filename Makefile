PYTHON ?= python3
PIP_OPTIONS ?=
BIN := .venv/bin
NODE := tests/workloads/node

.PHONY: demo test lint install

demo: .venv/runtime
	$(BIN)/leakcheck demo

# Most tests wait on a clock, so three run well on two cores.
test: install
	$(BIN)/pytest -n 3 --dist loadgroup

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed $(if $(shell command -v npm),$(NODE)/node_modules)

$(NODE)/node_modules: $(NODE)/package.json
	npm install --silent --no-package-lock --prefix $(NODE)
	touch $@

.venv/runtime: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(PIP_OPTIONS) --editable .
	touch $@

.venv/installed: .venv/runtime
	$(BIN)/pip install --quiet $(PIP_OPTIONS) --editable ".[test,lint]"
	touch $@
