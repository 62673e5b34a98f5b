PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint schemas

install: .venv/installed

# VGG-16, which the tests of the paper profile use, is fetched here too, so that nothing after this needs a network.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -c 'from veinray.templates.weights import locate_weights; locate_weights()'
	touch $@

demo: install
	$(BIN)/veinray demo

# A file's tests stay in one process, where they share their servers and clusters.
test: install
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

schemas: install
	$(BIN)/python schemas/generate.py
