"""`query` and `tables`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from headrace.api.protected_tables import refuse_changes
from headrace.api.results import Described
from headrace.errors import QueryError, UsageError
from headrace.files.export import Exported, export
from headrace.schema import sql_type
from headrace.services import clients
from headrace.services.warehouse import Parameters
from headrace.spec import Spec
from headrace.sql.table_references import with_own_dataset
from headrace.tables.definitions import SCRATCH
from headrace.target import Target


def query(
    spec: Spec, target: Target, sql: str, parameters: Parameters | None, output: Path | None
) -> pa.Table | Exported:
    warehouse = clients.warehouse(target)
    with _failing_as_a_query():
        refuse_changes(spec, target, warehouse, sql)
        if target.is_local:
            sql = with_own_dataset(sql, target.dataset_names, warehouse.ref)
        if output:
            return export(map(_with_distinct_names, warehouse.stream(sql, parameters)), output)
        return _with_distinct_names(warehouse.query(sql, parameters))


@contextmanager
def _failing_as_a_query() -> Iterator[None]:
    try:
        yield
    except QueryError as error:
        raise QueryError(f"The query failed: {error}") from error
    except OverflowError as error:
        raise QueryError("The query failed: a date in its result is outside the years 1 to 9999.") from error


def _with_distinct_names(rows: pa.Table) -> pa.Table:
    names = rows.column_names
    for place, name in enumerate(names):
        if name in names[:place]:
            while name in names:
                name = f"{name}_{place}"
            names[place] = name
    return rows.rename_columns(names)


def describe(target: Target, wanted: str | None) -> list[Described]:
    warehouse = clients.warehouse(target)
    names = [name for name in warehouse.tables() if SCRATCH not in name]
    chosen = [name for name in names if wanted is None or name.lower() == wanted.rpartition(".")[2].lower()]
    if wanted is not None and not chosen:
        raise UsageError(f"There is no table {wanted!r}. To list them: {target.command('tables')}")
    described = []
    for name in chosen:
        try:
            fields = warehouse.schema(name) or []
        except QueryError:  # It is a view that no longer runs, or has a type that Headrace cannot read.
            fields = []
        described.append(Described(name, {field.name: sql_type(field) for field in fields}))
    return described
