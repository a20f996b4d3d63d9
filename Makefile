# make run ARGS="lexical --preset standard" passes ARGS to `ppce run`.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint lab

run: .venv/installed
	$(BIN)/ppce run $(ARGS)

test: .venv/installed
	$(BIN)/pip install --quiet --no-deps neurox==1.0.9 minicons==0.3.39 wonderwords  # Peers, without their pins.
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

lab: .venv/installed
	$(BIN)/pip install --quiet -c constraints.txt -e ".[lab]"
	$(BIN)/jupyter lab notebooks

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "ppce needs Python 3.11 or newer. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -c constraints.txt -e ".[test]"
	touch $@
