# make run ARGS="lexical --preset standard" passes ARGS to `ppce run`.
# The first of PYTHON that suits builds .venv. pyproject.toml has the same range.
PYTHON ?= python3 python3.13 python3.12 python3.11
SUITS := import ensurepip, sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))
FOUND = $(firstword $(foreach one,$(PYTHON),$(shell $(one) -c '$(SUITS)' 2>/dev/null && echo $(one))))
NO_PYTHON := ppce needs Python 3.11, 3.12 or 3.13, with its venv module. Install Python 3.13 (on Debian and Ubuntu, python3-venv too), or name one: make PYTHON=/path/to/python3.13
BIN := .venv/bin

.PHONY: run test test-slow lint lab

run: .venv/installed
	$(BIN)/ppce run $(ARGS)

test: MARKED = not slow
test-slow: MARKED = slow
test test-slow: .venv/installed
	$(BIN)/pip install --quiet --no-deps neurox==1.0.9 minicons==0.3.39 wonderwords model2vec==0.13.0 model2vec-rs==0.6.1 optimum-intel==2.4.0 optimum==2.3.1 openvino==2026.4.1  # Peers, without their pins.
	$(BIN)/pytest -m "$(MARKED)" --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

lab: .venv/installed
	$(BIN)/pip install --quiet -c constraints.txt -e ".[lab]"
	$(BIN)/jupyter lab --ServerApp.root_dir=. notebooks/00_start.ipynb

.venv/installed: pyproject.toml constraints.txt
	$(or $(FOUND),$(error $(NO_PYTHON))) -m venv .venv
	$(BIN)/pip install -c constraints.txt -e ".[test]"
	touch $@
