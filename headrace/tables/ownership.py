"""Which pipeline owns which table. Several pipelines, and other people's tables, may share a dataset."""

from collections.abc import Collection

import pyarrow as pa

from headrace.errors import UsageError
from headrace.services.warehouse import Table, Warehouse

#: Names in a spec cannot hold two underscores in a row, so no pipeline or report can have this one.
OWNERS = "headrace__owners"
_SCHEMA = pa.schema({"table_name": pa.string(), "owner": pa.string()})


def take(warehouse: Warehouse, pipeline: str, names: Collection[str], made_earlier: Collection[str] = ()) -> None:
    """Record the pipeline as the owner of these names before their tables are made, or raise UsageError.

    `made_earlier` are tables that the pipeline made before owners were recorded. Letter case is ignored, as the local
    warehouse ignores it.
    """
    warehouse.ensure_table(Table(OWNERS, _SCHEMA))
    wanted, existing = _lower(names), _lower(warehouse.tables())
    mine = _refuse_others(warehouse, pipeline, wanted)
    for name in sorted((wanted & existing) - mine - _lower(made_earlier)):
        raise UsageError(
            f"The dataset already has a table {name}, which the pipeline {pipeline} did not make and will not write "
            "to. Choose another name in the spec, or drop that table."
        )
    # A report that has left the spec keeps its owner for as long as its table exists.
    _release(warehouse, pipeline, mine - wanted - existing)
    if new := (wanted | (_lower(made_earlier) & existing)) - mine:
        rows = ", ".join(f"('{name}', @owner)" for name in sorted(new))
        warehouse.query(f"INSERT INTO {warehouse.ref(OWNERS)} (table_name, owner) VALUES {rows}", {"owner": pipeline})
        try:
            # Of two pipelines that take a name at the same moment, at least one sees the other here.
            _refuse_others(warehouse, pipeline, wanted)
        except UsageError:
            _release(warehouse, pipeline, new)
            raise


def owned_by(warehouse: Warehouse, pipeline: str) -> list[str]:
    """The pipeline's tables and views that exist, including those of reports that have left its spec."""
    mine = _refuse_others(warehouse, pipeline, set())
    return [name for name in warehouse.tables() if name.lower() in mine]


def _lower(names: Collection[str]) -> set[str]:
    return {name.lower() for name in names}


def _refuse_others(warehouse: Warehouse, pipeline: str, wanted: set[str]) -> set[str]:
    """Returns the names that the pipeline owns."""
    rows = warehouse.query(f"SELECT table_name, owner FROM {warehouse.ref(OWNERS)} ORDER BY table_name").to_pylist()
    for row in rows:
        if row["table_name"] in wanted and row["owner"] != pipeline:
            raise UsageError(
                f"The table {row['table_name']} belongs to the pipeline {row['owner']}. Choose another name in the "
                f"spec of {pipeline}. If it is a report that has left the spec of {row['owner']}, drop it with that "
                "pipeline's `query`, and run its `up`."
            )
    return {row["table_name"] for row in rows if row["owner"] == pipeline}


def _release(warehouse: Warehouse, pipeline: str, names: set[str]) -> None:
    if names:
        listed = ", ".join(f"'{name}'" for name in sorted(names))
        warehouse.query(
            f"DELETE FROM {warehouse.ref(OWNERS)} WHERE owner = @owner AND table_name IN ({listed})",
            {"owner": pipeline},
        )
