"""Running a check or a report against a candidate: each of the pipeline's tables is replaced by a stand-in query."""

import re
from collections.abc import Collection, Mapping

import pyarrow as pa
from sqlglot import exp

from headrace import sql
from headrace.decode.decoder import ADDED_FIELDS
from headrace.schema import quoted
from headrace.spec import Spec
from headrace.tables import REJECTED_SCHEMA, Tables, listed

_PATH = re.compile(r"(?:`[^`]*`|[\w-]+)(?:\s*\.\s*(?:`[^`]*`|[\w-]+))*")


def for_checked_rows(tables: Tables, daily: str, rejected: str) -> dict[str, str]:
    """To checks and reports, the view means the checked rows too. `daily` and `rejected` are tables or subqueries."""
    name = tables.spec.name
    return {
        name: f"SELECT {listed(tables.visible)} FROM {daily} AS _rows",
        f"{name}_daily": f"SELECT {listed(tables.row_schema.names)} FROM {daily} AS _rows",
        f"{name}_rejected": f"SELECT {listed(REJECTED_SCHEMA.names)} FROM {rejected} AS _rows",
    }


def readable_columns(spec: Spec, columns: pa.Schema) -> dict[str, pa.Schema]:
    """The columns of the same tables, where there is no warehouse to ask. `columns` are the spec's and the lookups'."""
    return {
        spec.name: columns.append(pa.field("event_date", pa.date32())),
        f"{spec.name}_daily": pa.schema([*columns, *ADDED_FIELDS]),
        f"{spec.name}_rejected": REJECTED_SCHEMA,
    }


def applied(query: str, stand_ins: Mapping[str, str], datasets: Collection[str]) -> str:
    """A user's query as a subquery that reads the stand-ins, whether it names a table bare or in one of `datasets`."""
    by_name = {name.lower(): text for name, text in stand_ins.items()}
    qualified = [
        table
        for table in sql.parse(query).find_all(exp.Table)
        if table.name.lower() in by_name and ".".join(part.name for part in table.parts[:-1]).lower() in datasets
    ]
    # A qualified name gets a name that the user's own WITH cannot hide. The text is edited from its end, so that the
    # positions of the earlier names stay true.
    for table in sorted(qualified, key=lambda table: table.this.meta["end"], reverse=True):
        start, end = _span(query, table)
        alias = "" if table.alias else f" AS {quoted(table.name)}"
        query = f"{query[:start]}{_private(table.name)}{alias}{query[end:]}"
    candidates = {name: text for table, text in by_name.items() for name in (table, _private(table))}
    used = sql.table_names(query)
    named = [f"{quoted(name)} AS ({text})" for name, text in candidates.items() if name in used]
    return f"(WITH {', '.join(named)} SELECT * FROM {sql.subquery(query)})" if named else sql.subquery(query)


def _private(name: str) -> str:
    return f"_headrace_{name.lower()}"


def _span(query: str, table: exp.Table) -> tuple[int, int]:
    """Where the table's whole path stands in the text. The parser is only sure of its end, so it is read backwards."""
    end = table.this.meta["end"] + 1
    path = _PATH.match(query[:end][::-1])
    assert path is not None
    return end - path.end(), end
