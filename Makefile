PYTHON ?= python3
BIN := .venv/bin

.PHONY: install quickstart test lint api

install: .venv/installed

quickstart: .venv/installed
	$(BIN)/python main.py --config=configs/quickstart.py
	@echo; echo "A demonstration on generated pairs, not a benchmark. Some predictions:"
	@cat docs/pairs.jsonl
	$(BIN)/python main.py predict --model=runs/quickstart --input=docs/pairs.jsonl

test: .venv/installed-test
	$(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

api: .venv/installed
	$(BIN)/python docs/make_api.py

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "nli-jax needs Python 3.11 or later: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv

.venv/installed: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/installed-test: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[test]'
	@touch $@ .venv/installed
