"""The changed meanings that depend on a spec's schemas, and on which of their fields its columns read."""

from collections.abc import Iterator, Mapping
from typing import Any

from headrace.codecs.fitting import TYPE_FIELD
from headrace.decode import paths
from headrace.plan.meanings import Meaning
from headrace.spec import Column, Spec


def of_schemas(spec: Spec, files: Mapping[str, bytes]) -> set[Meaning]:
    if spec.message.format == "json":
        return set()
    from headrace.codecs.revisions import Revisions  # A JSON pipeline does not wait for the formats' libraries.

    schemas = [schema for group in Revisions(spec, files).schemas.values() for schema in group.values()]
    of_schema = _of_avro if spec.message.format == "avro" else _of_protobuf
    return {meaning for schema in schemas for meaning in of_schema(spec, schema)}


def _of_avro(spec: Spec, schema: Any) -> Iterator[Meaning]:
    every = [schema.top, *schema.top.inner()]
    holders = {each for each in every if any(inner.alternatives for inner in (each, *each.inner()))}
    names = {name for each in every for name, part in each.parts.items() if part in holders}
    if holders and _reads(spec, whole={TYPE_FIELD, *names}, within=set()):
        yield Meaning.UNION_BRANCH


def _of_protobuf(spec: Spec, schema: Any) -> Iterator[Meaning]:
    from headrace.codecs.protobuf.descriptors import ANY

    fields = schema.fields
    direct = {field for field in fields if field.message_type and field.message_type.full_name == ANY}
    holders = set(direct)
    while (
        more := {each for each in fields if each.message_type in {held.containing_type for held in holders}} - holders
    ):
        holders |= more
    if direct and _reads(spec, whole={each.name for each in holders}, within={each.name for each in direct}):
        yield Meaning.UNPACKED_ANY
    closed = (field for field in fields if field.enum_type and field.enum_type.is_closed)
    if any(field.is_repeated or field.containing_type.GetOptions().map_entry for field in closed):
        yield Meaning.ENUM_NUMBERS


def _reads(spec: Spec, whole: set[str], within: set[str]) -> bool:
    """Whether a column takes a field named in `whole` as one value, or anything in a field named in `within`.

    A transform sees the whole event, and so does the hash that stands in for a key.
    """
    if spec.transform or not spec.key:
        return True
    whole, within = set(map(str.casefold, whole)), set(map(str.casefold, within))
    return any(names[-1] in whole or within & {*names} for names in _paths(spec.columns, []) if names)


def _paths(columns: Mapping[str, Column], above: list[str]) -> Iterator[list[str]]:
    for name, column in columns.items():
        for path in column.envelope or column.sources or [name]:
            names = [*above, *map(str.casefold, paths.names(path))]
            yield from _paths(column.fields, names) if column.fields else [names]
