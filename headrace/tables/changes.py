"""The SQL of `<name>_current`: each row of a source table as its last change left it."""

from collections.abc import Callable

import pyarrow as pa

from headrace.decode import placeholders
from headrace.schema import quoted
from headrace.tables.definitions import Tables, listed


def latest_changes(tables: Tables, source: str) -> str:
    """`source` has the view's rows, with each one's message id and publish time."""
    current = tables.spec.current
    assert current is not None
    order = [f"{quoted(name)} DESC NULLS LAST" for name in current.latest]
    order += ["_publish_time DESC", "LENGTH(_message_id) DESC", "_message_id DESC"]
    newest_first = f"PARTITION BY {listed(current.by)} ORDER BY {', '.join(order)}"
    every_change = f"{newest_first} ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"
    windows: list[str] = []

    def last_real(value: str, is_placeholder: str) -> str:
        """The struct keeps a real null apart from the placeholders, which the window skips."""
        name, real = f"_headrace_real{len(windows)}", f"IF({is_placeholder}, NULL, STRUCT({value} AS value))"
        windows.append(f"FIRST_VALUE({real} IGNORE NULLS) OVER ({every_change}) AS {name}")
        return f"{name}.value"

    columns = []
    for field in tables.columns:
        name = quoted(field.name)
        carried = None if field.name in (*current.by, *current.latest) else _carried(name, field, last_real)
        columns.append(f"{carried} AS {name}" if carried else name)
    last = (
        f"SELECT {', '.join([listed(tables.visible), *windows])} FROM {source} AS _headrace_change WHERE TRUE\n"
        f"QUALIFY ROW_NUMBER() OVER ({newest_first}) = 1"
    )
    whole = f"SELECT {', '.join(columns)}, event_date FROM ({last}) AS _headrace_newest"
    return f"SELECT * FROM ({whole}) AS _headrace_last WHERE (\n{current.deleted or 'FALSE'}\n) IS NOT TRUE"


def _carried(value: str, field: pa.Field, last_real: Callable[[str, str], str]) -> str | None:
    """SQL for the value with earlier ones in place of Debezium's placeholders. None if it cannot hold any."""
    if pa.types.is_struct(field.type):
        parts = {
            quoted(child.name): _carried(f"{value}.{quoted(child.name)}", child, last_real) for child in field.type
        }
        named = ", ".join(f"{part or f'{value}.{name}'} AS {name}" for name, part in parts.items())
        return f"IF({value} IS NULL, NULL, STRUCT({named}))" if any(parts.values()) else None
    is_placeholder = placeholders.is_placeholder(value, field)
    return is_placeholder and last_real(value, is_placeholder)
