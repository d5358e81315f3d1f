PYTHON ?= python3.15
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile
# From the repository root, mypy and import-linter would miss controllers/ and scenarios/. So they
# run elsewhere, against a strict editable install, which lays the package out as the wheel does.
LINT := $(CURDIR)/build/lint

.PHONY: run test test-slow test-all lint docs bench

run: .venv/has-linksim
	$(BIN)/linksim run link/three-classes

test: .venv/has-test
	$(PYTEST) -m "not slow"

test-slow: .venv/has-test
	$(PYTEST) -m slow

test-all: test test-slow

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(PYTHON) -m venv $(LINT)
	$(LINT)/bin/pip install --quiet --editable '.[lint]' --config-settings editable_mode=strict
	cd $(LINT) && bin/mypy --config-file $(CURDIR)/pyproject.toml --package linksim
	cd $(LINT) && bin/lint-imports $(CURDIR)/pyproject.toml

docs: .venv/has-docs
	$(BIN)/python docs/generate_commands.py
	$(BIN)/python -m sphinx --fail-on-warning --fresh-env --quiet \
		--doctree-dir build/doctrees docs build/docs

bench: .venv/has-bench
	$(BIN)/python -m benchmarks

.venv/has-linksim: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/has-%: .venv/has-linksim
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
