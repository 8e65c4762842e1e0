"""Debezium's placeholder for a large value that a change did not touch."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from headrace.decode.expressions import Expression
from headrace.decode.json_values import UNAVAILABLE
from headrace.schema import quoted, type_name
from headrace.spec import Spec


def changes_compete(spec: Spec) -> bool:
    """Whether different changes of one row share a key, so that `keep` drops all of a day's but the last."""
    return bool(spec.current and spec.key and spec.keep.latest in set(spec.current.latest) - set(spec.key))


def partial_changes(spec: Spec, columns: pa.Schema) -> Expression | None:
    """The condition for a change that must not replace earlier ones, since they have a value that it lacks."""
    tests = list(_tests("", columns)) if changes_compete(spec) else []
    return Expression("current", f"TRUE IN ({', '.join(tests)})", columns) if tests else None


def _tests(prefix: str, fields: Iterable[pa.Field]) -> Iterator[str]:
    for field in fields:
        value = prefix + quoted(field.name)
        if pa.types.is_struct(field.type):
            yield from _tests(f"{value}.", field.type)
        elif test := is_placeholder(value, field):
            yield f"({test})"


def is_placeholder(value: str, field: pa.Field) -> str | None:
    """SQL for whether a value that is no RECORD is the placeholder. None if its type cannot be."""
    kind = type_name(field)
    if pa.types.is_list(field.type):
        if kind == "INT64":  # A list of numbers has the codes of its letters.
            codes = (f"{value}[SAFE_OFFSET({place})] = {code}" for place, code in enumerate(UNAVAILABLE.encode()))
            return f"ARRAY_LENGTH({value}) = {len(UNAVAILABLE)} AND {' AND '.join(codes)}"
        return is_placeholder(f"{value}[SAFE_OFFSET(0)]", field.with_type(field.type.value_type))
    as_map = f'{{"{UNAVAILABLE}":"{UNAVAILABLE}"}}'  # As for PostgreSQL's hstore.
    return {
        "STRING": f"{value} IN ('{UNAVAILABLE}', '{as_map}')",
        "BYTES": f"{value} = b'{UNAVAILABLE}'",
        "JSON": f"COALESCE(JSON_VALUE({value}), JSON_VALUE({value}, '$.{UNAVAILABLE}')) = '{UNAVAILABLE}'",
    }.get(kind)
