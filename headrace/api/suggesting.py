"""Making a column of a field that none names, with the type that `init` would give it."""

import json
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from headrace.decode import fields
from headrace.editing import columns, splicing
from headrace.editing.outline import KeyPath
from headrace.producer.infer import naming
from headrace.producer.infer.columns import infer
from headrace.producer.infer.sampling import Sample
from headrace.replay.preview.preview import Preview
from headrace.spec import Column


def with_column_for(text: str, preview: Preview, path: str) -> str:
    """`preview` is of this text, and `path` is one of its unnamed fields."""
    place, siblings, objects, path = _innermost(("columns",), preview.spec.columns, preview.objects, path)
    tokens = _tokens(objects, path).drop_null().to_pylist()
    found = infer(Sample([f'{{"value": {token}}}'.encode() for token in tokens or ["null"]]))
    for spelling in found.nulls:
        text = columns.add_null(text, spelling)
    column = _written(
        found.columns.get("value", Column(type="STRING")).model_dump(by_alias=True, exclude_defaults=True)
    )
    name = naming.column_names([path], preview.values.column_names if len(place) == 1 else siblings)[path]
    if name != path:
        column = ({"type": column} if isinstance(column, str) else column) | {"from": path}
    return splicing.put(text, (*place, name), column)


def _innermost(
    place: KeyPath, known: Mapping[str, Column], objects: list[bytes], path: str
) -> tuple[KeyPath, Mapping[str, Column], list[bytes], str]:
    """A field inside a RECORD becomes one of that RECORD's `fields`, so the search goes on there."""
    for name, column in known.items():
        for source in column.sources or [name] if column.fields else []:
            if path.casefold().startswith(f"{source.casefold()}."):
                tokens = _tokens(objects, source)
                inside = fields.elements(fields.only(tokens, "[", "[]"))[0] if column.repeated else tokens
                rest = path[len(source) + 1 :]
                return _innermost((*place, name, "fields"), column.fields, fields.only(inside, "{", "{}"), rest)
    return place, known, objects, path


def _tokens(objects: list[bytes], path: str) -> pa.Array:
    return fields.pick(objects, [path]).tokens[path]


def _written(value: Any) -> Any:
    """Edits are made of texts, also where the model has a number or a truth. A column with only a type is just that."""
    if not isinstance(value, dict):
        return value if isinstance(value, str | list) else json.dumps(value)
    if list(value) == ["type"] and isinstance(value["type"], str):
        return value["type"]
    return {key: _written(item[0] if key == "from" and isinstance(item, list) else item) for key, item in value.items()}
