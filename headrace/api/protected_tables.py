"""`query` cannot change the tables that a pipeline makes. They hold only what its archive and spec give."""

import re

import pyarrow as pa
from sqlglot import exp

from headrace.errors import UsageError
from headrace.services.warehouse import Warehouse
from headrace.spec import Spec
from headrace.sql.table_references import dataset_of
from headrace.sql.written import changing_statement, tables_written
from headrace.tables.definitions import SCRATCH, Tables
from headrace.tables.ownership import OWNERS
from headrace.target import Target
from headrace.timed_names import PATTERN


def refuse_changes(spec: Spec, target: Target, warehouse: Warehouse, sql: str) -> None:
    statement = changing_statement(sql)
    if statement is None:
        return
    for table in tables_written(statement):
        path = ".".join(part.name for part in table.parts).lower()
        if statement.text("kind").upper() == "SCHEMA":
            protected = path in target.dataset_names and not isinstance(statement, exp.Create)
        else:
            # BigQuery names one partition or moment of a table after $ or @.
            name = re.split(r"[$@]", table.name.lower())[0].strip()
            drops_a_table = isinstance(statement, exp.Drop) and statement.text("kind").upper() == "TABLE"
            in_dataset = dataset_of(table) in {"", *target.dataset_names}
            protected = in_dataset and _is_protected(spec, warehouse, name, drops_a_table)
        if protected:
            raise UsageError(
                f"{path} belongs to a pipeline, so `query` cannot change it. To change its rows, mend the spec or the "
                "data and use `replay`, `load --replace` or `erase`. To drop a report, first take it out of its spec."
            )


def _is_protected(spec: Spec, warehouse: Warehouse, name: str, drops_a_table: bool) -> bool:
    tables = Tables(spec, pa.schema([]), "", warehouse, frozenset())
    own, existing = spec.name.lower(), {each.lower() for each in warehouse.tables()}
    if name == OWNERS or re.fullmatch(rf"{own}__(days|held_\d{{8}}(_rejected)?)|\w*{SCRATCH}{PATTERN}\w*", name):
        return True
    rows = warehouse.query(f"SELECT table_name, owner FROM {warehouse.ref(OWNERS)}") if OWNERS in existing else None
    owners = {row["table_name"]: row["owner"] for row in (rows.to_pylist() if rows else ())}
    if owners.get(name, spec.name) != spec.name:
        return True
    # The first release recorded no owners. Otherwise, a table that has none is the user's, whatever its name.
    recorded = spec.name in owners.values() or tables.lock.lower() not in existing
    if recorded and name in existing and name not in owners:
        return False
    # The table of an earlier report may stand in the way of a view. DROP TABLE does not drop a view.
    views = [] if drops_a_table else spec.view_names
    made = [tables.view, *(table.name for table in tables.definitions()), *spec.reports, *views]
    return name in map(str.lower, made)
