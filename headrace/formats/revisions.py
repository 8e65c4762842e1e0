"""The codec of an Avro or Protobuf spec. Pub/Sub's attributes choose each message's schema and encoding."""

import json
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any, Protocol

import msgspec

from headrace import limits
from headrace.decode.screening import TOO_DEEP, depth, without_strings
from headrace.errors import UsageError
from headrace.formats.fitting import TOO_MANY, Habits, Misfit
from headrace.messages import ENCODING_ATTRIBUTE, REVISION_ATTRIBUTE
from headrace.spec import Spec

#: In a map of revisions, this key names the file for messages that have no revision id.
DEFAULT = "default"

_to_json = msgspec.json.Encoder().encode
_exact_json = msgspec.json.Decoder(float_hook=Decimal).decode
_choices = msgspec.json.Decoder(
    msgspec.defstruct("Choices", [(ENCODING_ATTRIBUTE, str, ""), (REVISION_ATTRIBUTE, str, "")])
).decode


class Schema(Protocol):
    """One revision. Its readers give values that msgspec writes exactly. Each method raises Misfit."""

    def read(self, body: bytes) -> Any: ...

    def read_json(self, value: Any) -> Any:
        """`value` is a parsed body in the format's own JSON encoding."""

    def write(self, event: Any, habits: Habits, as_json: bool) -> bytes: ...


class Revisions:
    def __init__(self, spec: Spec, files: Mapping[str, bytes]) -> None:
        message = spec.message
        self._format = message.format.capitalize()
        self._habits = Habits(spec.timezone, tuple(spec.nulls))
        self._mapped = isinstance(message.schemas, dict)
        self._paths = message.schemas if isinstance(message.schemas, dict) else {DEFAULT: str(message.schemas)}
        self._reader_for = lru_cache(maxsize=16)(self._reader)
        self._schemas: dict[str, Schema] = {}
        for revision, path in self._paths.items():
            try:
                self._schemas[revision] = _load(files[path], message.type)
            except UsageError as error:
                raise UsageError(f"message.schema: {path}: {error}") from error

    def to_json(self, bodies: Sequence[bytes], attributes: Sequence[str | None]) -> list[bytes | str]:
        results: list[bytes | str] = []
        for body, text in zip(bodies, attributes, strict=True):
            try:
                written = _to_json(self._reader_for(text)(body))
                if len(written) > limits.OPENED_BYTES:
                    raise Misfit(f"over the limit of {limits.OPENED_BYTES:,} bytes once opened")
                results.append(written)
            except Misfit as misfit:
                results.append(f"cannot be read as {self._format}: {misfit}{_likeness(body, text)}")
            except Exception as error:  # No message may stop the job, whatever it makes a library do.
                results.append(f"cannot be read as {self._format}: it failed with {type(error).__name__}")
        return results

    def from_json(self, event: bytes, attributes: Mapping[str, str] | None = None) -> tuple[bytes, dict[str, str]]:
        sent = dict(attributes or {})
        revision = sent.get(REVISION_ATTRIBUTE) or list(self._schemas)[-1]
        if revision != DEFAULT:
            sent[REVISION_ATTRIBUTE] = revision
        try:
            revision = self._known(revision)
            as_json = _is_json(sent.get(ENCODING_ATTRIBUTE, ""))
        except Misfit as misfit:
            raise UsageError(f"The event cannot be written as {self._format}: {misfit}.") from None
        try:
            return self._schemas[revision].write(_parsed(event), self._habits, as_json), sent
        except Misfit as misfit:
            raise UsageError(
                f"The event does not fit {self._paths[revision]}: {misfit}. Change the event or the schema."
            ) from None

    def _reader(self, attributes: str | None) -> Callable[[bytes], Any]:
        encoding, revision = msgspec.structs.astuple(_choices(attributes or "{}"))
        schema = self._schemas[self._known(revision)]
        return partial(_read_json, schema) if _is_json(encoding) else schema.read

    def _known(self, revision: str) -> str:
        """The key of the schema for a revision id, which is empty if the message has none."""
        if revision in self._schemas:
            return revision
        if not self._mapped or (not revision and DEFAULT in self._schemas):
            return DEFAULT
        if revision:
            raise Misfit(f"message.schema has no revision {json.dumps(revision[:40])}; add it there, with its file")
        raise Misfit(
            f"it has no {REVISION_ATTRIBUTE}; give the file for such messages as `{DEFAULT}` in message.schema"
        )


def _load(content: bytes, protobuf_type: str | None) -> Schema:
    """Only the library of the format in use is imported."""
    if protobuf_type:
        from headrace.formats.protobuf.schema import ProtobufSchema

        return ProtobufSchema(content, protobuf_type)
    from headrace.formats.avro.schema import AvroSchema

    return AvroSchema(content)


def _is_json(encoding: str) -> bool:
    if encoding.upper() not in ("", "BINARY", "JSON"):
        raise Misfit(f"the attribute {ENCODING_ATTRIBUTE} is neither BINARY nor JSON")
    return encoding.upper() == "JSON"


def _read_json(schema: Schema, body: bytes) -> Any:
    return schema.read_json(_parsed(body))


def _parsed(text: bytes) -> Any:
    """The size and depth are measured first, so that the parser's stack and memory never decide the result."""
    if len(text) > limits.MESSAGE_VALUES and sum(map(without_strings(text).count, b",[{")) > limits.MESSAGE_VALUES:
        raise Misfit(TOO_MANY)
    if text.count(b"{") + text.count(b"[") > limits.MESSAGE_DEPTH and depth(text) > limits.MESSAGE_DEPTH:
        raise Misfit(TOO_DEEP)
    try:
        return _exact_json(text)
    except (ValueError, ArithmeticError):
        raise Misfit("not valid JSON") from None


def _likeness(body: bytes, attributes: str | None) -> str:
    if body.startswith(b"Obj\x01"):
        return "; it looks like a whole Avro file, but a message holds one bare record"
    if body.startswith(b"{") and body.rstrip().endswith(b"}") and '"JSON"' not in (attributes or "").upper():
        return f"; it looks like JSON, which needs the attribute {ENCODING_ATTRIBUTE}=JSON, or message.format: json"
    return ""
