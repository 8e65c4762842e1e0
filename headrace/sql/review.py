"""Translating each piece of a spec's SQL, to find its mistakes and what it uses."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date

import pyarrow as pa

from headrace import limits, schema
from headrace.errors import QueryError
from headrace.spec import Spec
from headrace.sql import rows, statements
from headrace.sql.calls import Findings

#: What each piece of SQL showed, by its key in the spec. A query that cannot be translated has the error.
Review = dict[str, Findings | QueryError]


def of_columns(spec: Spec, names: Iterable[str]) -> Review:
    """The `expr` of each of these columns that has one."""
    computed = [name for name in names if spec.columns[name].expr]
    columns = pa.schema(schema.field(*column) for column in spec.columns.items() if computed)
    return {
        f"columns.{name}.expr": _of_row(str(spec.columns[name].expr), columns, spec.columns[name].type)
        for name in computed
    }


def of_rows(spec: Spec, columns: pa.Schema) -> Review:
    """Every `expr`, `where` and rule. `columns` includes those of the lookups."""
    conditions = {"where": spec.where} | {f"rules.{name}": rule for name, rule in spec.rules.items()}
    return of_columns(spec, spec.columns) | {key: _of_row(sql, columns) for key, sql in conditions.items() if sql}


def _of_row(sql: str, columns: pa.Schema, column_type: str | None = None) -> Findings | QueryError:
    try:
        return rows.translate(sql, columns, column_type, limits.SQL_SUBQUERY_BYTES).findings
    except QueryError as error:
        return error


def of_queries(spec: Spec, tables: Mapping[str, pa.Schema], views: bool = False) -> Review:
    """Every report and check, and perhaps every view.

    `tables` has the columns of the tables that are known without a warehouse.
    """
    queries = {f"reports.{name}": sql for name, sql in spec.report_queries.items()}
    queries |= {f"checks.sql.{name}": sql for name, sql in spec.checks.sql.items()}
    queries |= {f"views.{name}": sql for name, sql in spec.views.items() if views}
    known = {name.lower(): columns for name, columns in tables.items()}
    review: Review = {}
    for key, sql in queries.items():
        try:
            review[key] = statements.findings_of(sql, lambda name: known.get(name.lower()), {"run_date": date.min})
        except QueryError as error:
            review[key] = error
    return review


def refuse_mistakes(review: Review, local_only: bool) -> None:
    """A query that is only not supported here may run on BigQuery, so it is no mistake unless `local_only`."""
    for key, found in review.items():
        if isinstance(found, QueryError) and (local_only or " supported" not in str(found)):
            raise QueryError(f"{key}: {found}")


def warnings(review: Review) -> Iterator[str]:
    for key, found in review.items():
        if isinstance(found, QueryError):
            yield f"{key} cannot run on the local warehouse: {found}"
