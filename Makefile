PYTHON ?= python3
BIN := .venv/bin

# Beam takes several times as long to import without cached bytecode.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-long test-quick test-install test-memory test-emulator lint soak bench lock

demo: .venv/.installed
	$(BIN)/headrace demo --keep

test: .venv/.installed-dev
	$(BIN)/pytest -n 3 -m "not emulator and not long"

test-long: .venv/.installed-dev
	$(BIN)/pytest -n 3 -m long

test-quick: .venv/.installed-dev
	$(BIN)/pytest --quick --quiet -rfE

test-install: .venv/.installed-dev
	$(BIN)/pytest tests/install

test-memory: .venv/.installed-dev
	$(BIN)/pytest --capture=no tests/memory

# These skip, and say what they need, where Google's Pub/Sub emulator is not installed.
test-emulator: .venv/.installed-dev
	$(BIN)/pytest -m emulator

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

soak: .venv/.installed-dev
	$(BIN)/python -m tests.faults.soak
	$(BIN)/python -m tests.stateful.soak

bench: .venv/.installed-browser .venv-dlt/.installed
	$(BIN)/python -m benchmarks $(ONLY)

# Needs uv. The first file is what the image installs; the second adds the studio, and the third the tools.
LOCK := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml
lock:
	$(LOCK) --output-file requirements.lock
	{ echo '-r requirements.lock'; $(LOCK) --extra studio --constraint requirements.lock | grep -vxFf requirements.lock; } > requirements-studio.lock
	{ echo '-r requirements-studio.lock'; $(LOCK) --extra dev --constraint requirements-studio.lock | grep -vxFf requirements.lock | grep -vxFf requirements-studio.lock; } > requirements-dev.lock

.venv/.installed: pyproject.toml setup.py requirements.lock requirements-studio.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Headrace needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-deps -r requirements-studio.lock -e .
	@touch $@

.venv/.installed-dev: .venv/.installed requirements-dev.lock examples/requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps -r requirements-dev.lock
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target .venv/examples -r examples/requirements.lock
	@touch $@

.venv-dlt/.installed: benchmarks/dlt.lock
	$(PYTHON) -m venv .venv-dlt
	.venv-dlt/bin/python -m pip install --quiet --no-deps -r benchmarks/dlt.lock
	@touch $@

include infra/checks.mk
include tests/sql/checks.mk
include tests/cluster/checks.mk
include tests/studio/checks.mk
