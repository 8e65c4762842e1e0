"""Each case gives what GoogleSQL's reference evaluator gave. See docs/sql.md."""

from functools import cache

import pyarrow as pa
import pytest

from headrace.decode.expressions import Expression
from headrace.errors import QueryError
from headrace.infra.local.database import Database
from headrace.services.warehouse import Table
from headrace.sql import values
from headrace.sql.statements import findings_of
from tests.sql import corpus
from tests.sql.columns import SCHEMA, rows_for
from tests.sql.corpus import FAILS, agree, plain


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    database = Database(tmp_path_factory.mktemp("warehouse"))
    for table in corpus.cases("tables"):
        database.save(*table.split(" AS ", 1))
    yield database
    database.close()


def differences(database, table, number, case, kind, answers):
    """How `query`, and then a spec's expression, differ from the evaluator.

    A query fails as a whole, so it is run on the rows that have a value, and on a few that have none.
    """
    rows = rows_for(case)
    select = f"SELECT {case} AS v, FORMAT('%T', {case}) AS shown FROM {table} WHERE _case = {number} AND _row IN "
    good = [place for place, answer in enumerate(answers) if answer != FAILS]
    # A rule is tried as it is. Any other value is shown as a literal, which keeps its type.
    expression = Expression(
        "expr", *((case, SCHEMA) if kind == "BOOL" else (f"FORMAT('%T', {case})", SCHEMA, "STRING"))
    )
    unused = {field.name: pa.nulls(len(rows), field.type) for field in SCHEMA}
    results, failed = expression.evaluate(unused | {name: rows[name].combine_chunks() for name in rows.column_names})
    wrong = [place for place, answer in enumerate(answers) if failed[place] != (answer == FAILS)]
    for place in wrong:
        yield f"{rows.to_pylist()[place]}: {FAILS if failed[place] else results[place]}, not {answers[place]!r}"
    if wrong:
        return
    result = database.query(f"{select} ({', '.join(map(str, [-1, *good]))}) ORDER BY _row")
    if (given := str(values.of_field(result.schema.field("v")))) != kind:
        yield f"its type is {given}, not {kind}"
    for place, row in zip(good, result.to_pylist(), strict=True):
        # BigQuery's results have an empty array for a null one, so only the literal tells them apart.
        value = None if row["shown"] == "NULL" else plain(row["v"])
        if not agree(value, answers[place]) or results[place].as_py() != row["v" if kind == "BOOL" else "shown"]:
            yield f"{rows.to_pylist()[place]}: {value!r} ({results[place]}), not {answers[place]!r}"
    for place in sorted(set(range(len(rows))) - set(good))[:1]:
        with pytest.raises(QueryError):
            database.query(f"{select} ({place})")


def is_refused(case):
    try:
        findings_of(f"SELECT {case} FROM edges", lambda _: SCHEMA)
    except QueryError:
        return True
    return False


@pytest.mark.parametrize("family", corpus.FAMILIES)
def test_expressions(database, family, monkeypatch):
    answers = corpus.answers(family)
    assert list(answers) == corpus.cases(family), "Run `make test-sql WRITE=--write`."
    database.ensure_table(Table(family + "_rows", pa.schema([*SCHEMA, ("_case", pa.int64()), ("_row", pa.int64())])))
    edges = [
        row | {"_case": n, "_row": place}
        for n, case in enumerate(answers)
        for place, row in enumerate(rows_for(case).to_pylist())
    ]
    database.append(family + "_rows", pa.Table.from_pylist(edges, database.schema(family + "_rows")))
    monkeypatch.setattr(database, "schema", cache(database.schema))  # Reading it for each query is slow.
    faults = []
    for number, (case, (kind, results)) in enumerate(answers.items()):
        try:
            if kind is None:
                found = [] if is_refused(case) else ["GoogleSQL refuses it"]
            else:
                found = list(differences(database, family + "_rows", number, case, kind, results))
        except QueryError as error:
            found = [str(error)]
        faults += [f"{case}: {fault}" for fault in found[:3]]
    assert not faults, "\n".join(faults)


def test_queries(database):
    answers, faults = corpus.answers("queries"), []
    assert list(answers) == corpus.cases("queries"), "Run `make test-sql WRITE=--write`."
    for case, (kind, rows) in answers.items():
        try:
            result = database.query(case)
        except QueryError as error:
            faults += [f"{case}: {error}"] * (kind is not None)
            continue
        if kind is None:
            faults.append(f"{case}: GoogleSQL refuses it")
            continue
        given = str(values.struct((field.name, values.of_field(field)) for field in result.schema))
        if given != kind or not agree(plain(result.to_pylist()), without_null_arrays(kind, rows)):
            faults.append(f"{case}: {given} {plain(result.to_pylist())}, not {kind} {rows}")
    assert not faults, "\n".join(faults)


def without_null_arrays(kind, rows):
    arrays = [column.name == "ARRAY" for _, column in values.named(kind).fields]
    return [[value or [] if array else value for value, array in zip(row, arrays, strict=True)] for row in rows]
