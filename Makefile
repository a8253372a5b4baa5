# Each target does its own set-up, so any of them works on a fresh clone.
PYTHON ?= python3
BIN := .venv/bin
PAGE := src/stoker/server/static/index.html

.PHONY: demo test lint web browser chaos

demo: $(PAGE)
	$(BIN)/stoker demo

test: lint $(PAGE) browser
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/installed web/node_modules/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	cd web && PATH="$(CURDIR)/$(BIN):$$PATH" npm run --silent check

chaos: .venv/installed
	$(BIN)/python -m tests.chaos.soak

web: $(PAGE)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
