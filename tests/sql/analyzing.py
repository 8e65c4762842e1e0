"""A pytest plugin: each statement that reaches the stand-in for BigQuery must also pass GoogleSQL's analyzer."""

import threading

import pytest
from sqlglot import exp

from headrace.sql import parse, values
from tests.sql import reference
from tests.support.bigquery import FakeBigQuery

_one_at_a_time = threading.Lock()
_analyzed = set()


@pytest.fixture(autouse=True)
def analyzed(monkeypatch):
    """Fails a test in which the stand-in ran a statement that the analyzer refuses."""
    refusals = []

    def analyze(server, statement, parameters):
        tables = {}
        for table in parse(statement).find_all(exp.Table):
            if columns := server.database.schema(table.name):
                # The analyzer takes a name in backticks for one part, and BigQuery splits it at its dots.
                parts = tuple(part.name for part in table.parts)
                tables[parts] = tables[(".".join(parts),)] = {field.name: values.of_field(field) for field in columns}
        kinds = {each["name"]: _type(each["parameterType"]) for each in parameters}
        with _one_at_a_time:
            _analyzed.add(statement)
            try:
                reference.analyze(statement, tables, kinds)
            except reference.Refused as error:
                refusals.append(f"{error}\n{statement}")

    monkeypatch.setattr(FakeBigQuery, "ran", analyze)
    yield
    assert not refusals, "\n\n".join(refusals)


def _type(given):
    return values.array(_type(given["arrayType"])) if "arrayType" in given else values.named(given["type"])


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"GoogleSQL's analyzer read {len(_analyzed)} distinct statements.")
