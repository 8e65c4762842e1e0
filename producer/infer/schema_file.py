"""Reading the file of `init --schema`: an Avro schema, a descriptor set or a BigQuery table's schema."""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from google.protobuf.descriptor import Descriptor, FieldDescriptor

from headrace import limits
from headrace.codecs.avro.schema import AvroSchema
from headrace.codecs.protobuf.descriptors import DescriptorSet, is_map
from headrace.errors import UsageError
from headrace.producer.infer.columns import Inferred
from headrace.producer.infer.declared_columns import Declared, columns_of, of_avro, of_bigquery, of_message
from headrace.spec.files import schemas_beside


@dataclass(frozen=True)
class SchemaFile:
    found: Inferred
    #: The spec's `message` section, apart from the file's path. It is empty for a table's schema.
    message: dict[str, str]


def read_schema(path: str, protobuf_type: str | None) -> SchemaFile:
    try:
        with Path(path).open("rb") as file:
            content = file.read(limits.PLAN_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    try:
        if len(content) > limits.PLAN_FILE_BYTES:
            raise UsageError(f"it is over the limit of {limits.PLAN_FILE_BYTES:,} bytes. Is it a data file?")
        top, message, notes = _declared(content, protobuf_type, path)
        found = columns_of(top)
        if not found.columns:
            raise UsageError("it declares no record with fields.")
    except UsageError as error:
        raise UsageError(f"Cannot draft a spec from {path}: {error}") from error
    found.notes[:0] = notes
    return SchemaFile(found, message)


def _declared(content: bytes, protobuf_type: str | None, path: str) -> tuple[Declared, dict[str, str], list[str]]:
    try:
        parsed = json.loads(content)
    except (ValueError, RecursionError) as error:
        # A descriptor set starts with a line end, and the length that follows may be the code of a bracket.
        if content.lstrip()[:1] in (b"{", b"[") and content.isascii() and b"\x12" not in content:
            raise UsageError(f"it is not valid JSON: {error}.") from error
        message, notes = (DescriptorSet(content).find(protobuf_type), []) if protobuf_type else _outermost(content)
        return of_message(message), {"format": "protobuf", "type": message.full_name}, notes
    if protobuf_type:
        raise UsageError("--type names a Protobuf message, but this is not a descriptor set. Leave it out.")
    if isinstance(parsed, dict) and ("schema" in parsed or "type" not in parsed):
        table = parsed.get("schema", parsed)
        return of_bigquery(table.get("fields") if isinstance(table, dict) else table), {}, []
    if isinstance(parsed, list) and not (parsed and all(map(_is_avro_branch, parsed))):
        return of_bigquery(parsed), {}, []
    top = of_avro(AvroSchema(content, partial(schemas_beside, Path(), path)).top)
    return top, {"format": "avro", **({"split": "true"} if top.repeated else {})}, []


def _is_avro_branch(item: object) -> bool:
    """Whether a list is a union of Avro's records, and not the fields of a table."""
    return isinstance(item, str) or (isinstance(item, dict) and item.get("type") == "record" and "mode" not in item)


def _outermost(content: bytes) -> tuple[Descriptor, list[str]]:
    """Of the messages that no other holds, the one with the most fields. The last file is the one given to protoc."""
    messages = DescriptorSet(content).own
    held = {field.message_type for each in messages for field in _all_fields(each) if field.message_type != each}
    outer = [each for each in messages if each not in held and not each.containing_type] or messages
    chosen = max(outer, key=lambda each: (each.file == messages[-1].file, len(each.fields)))
    others = ", ".join(each.full_name for each in outer[:10] if each != chosen)
    note = f"Guessed the message: {chosen.full_name}. For another, such as {others}, run init again with --type."
    return chosen, [note] if others else []


def _all_fields(message: Descriptor) -> list[FieldDescriptor]:
    """Its own fields, and those of its maps' entries."""
    return [
        *message.fields,
        *(inner for field in message.fields if is_map(field) for inner in field.message_type.fields),
    ]
