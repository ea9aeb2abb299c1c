PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all slow-tests test-engines test-lowest lint docs package

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: .venv/installed
	$(BIN)/knowable demo
	@# The script leaks, so watch exits with 1.
	$(BIN)/knowable watch knowable-demo/train.py --price || [ $$? -eq 1 ]

test: .venv/installed-dev
	$(BIN)/pytest --quiet --numprocesses auto --quick

test-all: .venv/installed-dev
	$(BIN)/pytest --quiet --numprocesses auto --junitxml .venv/times.xml

slow-tests: test-all
	$(BIN)/python tests/list_slow.py .venv/times.xml > tests/slow.txt

.venv/installed-engines: .venv/installed-dev
	$(BIN)/python -m pip install --quiet --editable ".[engines]"
	bash .ci/programs engines
	touch $@

test-engines: .venv/installed-engines
	PATH="$(CURDIR)/.venv/programs/bin:$$PATH" $(BIN)/pytest --quiet --numprocesses 2 --dist loadgroup tests/engines/test_*.py

test-lowest: .venv/installed
	PYTHON=$(PYTHON) bash .ci/lowest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

package: .venv/installed
	bash .ci/package

docs: .venv/installed
	$(BIN)/python docs/generate.py > docs/checks.md
