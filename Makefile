# Each target sets up what it needs. A fresh machine needs only Python 3.11 or newer, and make.
PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin

.PHONY: serve site check test lint bench programs

serve: .venv/site-ready
	$(BIN)/python build.py --serve --port $(PORT)

site: .venv/site-ready
	$(BIN)/python build.py

check: lint
	$(BIN)/python -m tools.install --browser-only
	$(BIN)/pytest -n auto -m "not slow" --dist loadfile tests/browser/test_smoke.py $(filter-out tests/browser/ tests/site/,$(wildcard tests/*/)) tests/test_*.py

test: lint programs
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile $(TESTS)

lint: .venv/dev-ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	DENO_NO_UPDATE_CHECK=1 $(BIN)/deno lint

bench: programs
	missed=0; for each in bench bench.ledger bench.data bench.trial; do $(BIN)/python -m $$each || missed=1; done; exit $$missed

programs: .venv/dev-ready
	$(BIN)/python -m tools.install

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/%-ready: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@
