# `make test-sql`: ask GoogleSQL's reference evaluator again about the cases in tests/sql, and send each statement that
# the BigQuery target emits in the tests through its analyzer. With WRITE=--write, it records the answers.

PYTHON ?= python3

.PHONY: test-sql

test-sql: .venv-sql/installed
	.venv-sql/bin/python -m tests.sql.record $(WRITE)
	.venv-sql/bin/pytest -p tests.sql.analyzing tests/sql tests/cloud tests/answers

.venv-sql/installed: pyproject.toml requirements.lock requirements-dev.lock tests/sql/requirements.lock
	$(PYTHON) -m venv --clear .venv-sql
	.venv-sql/bin/pip install --quiet --no-deps -r requirements-dev.lock -r tests/sql/requirements.lock -e .
	touch $@
