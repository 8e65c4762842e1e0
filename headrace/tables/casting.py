"""Casting a stored value to the new type of its column."""

import pyarrow as pa

from headrace.schema import mapped, quoted, sql_type, type_name


def cast(value: str, was: pa.Field, field: pa.Field, zone: str, depth: int) -> str:
    """SQL that fails on a value which the new type cannot hold. Going through its text keeps 2.5 from becoming 3."""
    if sql_type(was) == sql_type(field):
        return value
    old, new = type_name(was), type_name(field)
    is_list, was_list = pa.types.is_list(field.type), pa.types.is_list(was.type)
    if is_list:
        items = value if was_list else f"IF({value} IS NULL, [], [{value}])"
        element, old_element = (
            field.with_type(field.type.value_type),
            was.with_type(was.type.value_type) if was_list else was,
        )
        return mapped(items, lambda item: cast(item, old_element, element, zone, depth + 1), depth)
    if new in ("JSON", "STRING") and (new == "JSON" or was_list or old == "RECORD"):
        return f"IF({value} IS NULL, NULL, {'TO_JSON' if new == 'JSON' else 'TO_JSON_STRING'}({value}))"
    if was_list or (old == "RECORD") != (new == "RECORD"):
        empty = f"COALESCE(ARRAY_LENGTH({value}), 0) = 0" if was_list else f"{value} IS NULL"
        return f"IF({empty}, CAST(NULL AS {sql_type(field)}), ERROR('it has another shape'))"
    if new == "RECORD":
        children = {child.name.lower(): child for child in was.type}
        parts = (
            cast(f"{value}.{quoted(child.name)}", children[child.name.lower()], child, zone, depth)
            if child.name.lower() in children
            else f"CAST(NULL AS {sql_type(child)})"
            for child in field.type
        )
        named = ", ".join(f"{part} AS {quoted(child.name)}" for part, child in zip(parts, field.type, strict=True))
        return f"IF({value} IS NULL, NULL, STRUCT({named}))"
    if "TIMESTAMP" in (old, new) and {old, new} & {"DATE", "DATETIME"}:
        return f"{new}({value}, '{zone}')"
    if {old, new} in ({"DATE", "DATETIME"}, {"INT64", "BOOL"}):
        return f"CAST({value} AS {new})"
    text = (
        f"COALESCE(JSON_VALUE({value}), NULLIF(TO_JSON_STRING({value}), 'null'))"
        if old == "JSON"
        else f"CAST({value} AS STRING)"
    )
    return f"TIMESTAMP({text}, '{zone}')" if new == "TIMESTAMP" else f"CAST({text} AS {new})"
