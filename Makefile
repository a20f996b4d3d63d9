# make run ARGS="lexical --preset standard" passes ARGS to `ppce run`.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-slow lint lab

run: .venv/installed
	$(BIN)/ppce run $(ARGS)

test: MARKED = not slow
test-slow: MARKED = slow
test test-slow: .venv/installed
	$(BIN)/pip install --quiet --no-deps neurox==1.0.9 minicons==0.3.39 wonderwords  # Peers, without their pins.
	$(BIN)/pytest -m "$(MARKED)" --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

lab: .venv/installed
	$(BIN)/pip install --quiet -c constraints.txt -e ".[lab]"
	$(BIN)/jupyter lab --ServerApp.root_dir=. notebooks/00_start.ipynb

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "ppce needs Python 3.11 or newer. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -c constraints.txt -e ".[test]"
	touch $@
