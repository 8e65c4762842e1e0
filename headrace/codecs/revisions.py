"""The codec of an Avro or Protobuf spec. Each message's prefix or attributes choose its schema and encoding."""

import json
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache, partial
from itertools import combinations
from pathlib import PurePosixPath
from typing import Any, Protocol, Self

import msgspec

from headrace import limits
from headrace.codecs import framing
from headrace.codecs.fitting import TOO_MANY, Habits, Misfit
from headrace.decode.screening import TOO_DEEP, depth, without_strings
from headrace.errors import UsageError
from headrace.messages import ENCODING_ATTRIBUTE, REVISION_ATTRIBUTE, WRITERS_ATTRIBUTES
from headrace.spec import Spec
from headrace.spec.message import DEFAULT, Message

_NAME_THE_DEFAULT = f"give the file for such messages as `{DEFAULT}` in message.schema"

_to_json = msgspec.json.Encoder().encode
_exact_json = msgspec.json.Decoder(float_hook=Decimal).decode
_named_choices = msgspec.json.Decoder(
    msgspec.defstruct("Choices", [(name, str, "") for pair in WRITERS_ATTRIBUTES.items() for name in pair])
).decode


class Schema(Protocol):
    """One revision. Its readers give values that msgspec writes exactly. Each method raises Misfit."""

    def read(self, body: bytes) -> Any: ...

    def read_json(self, value: Any) -> Any:
        """`value` is a parsed body in the format's own JSON encoding."""

    def write(self, event: Any, habits: Habits, as_json: bool) -> bytes: ...

    def read_framed(self, body: bytes) -> Any:
        """`body` is what follows the id or the fingerprint."""

    def write_framed(self, event: Any, habits: Habits) -> bytes: ...

    def change_to(self, other: Any) -> str | None:
        """Why the other schema would misread or reject some body of this one, or None if it reads them all alike."""

    def confusion_with(self, other: Any) -> str | None:
        """How a body that fits both schemas would get other values from each, or None if it cannot."""


class Revisions:
    def __init__(self, spec: Spec, files: Mapping[str, bytes]) -> None:
        message = spec.message
        self._format, self._framing = message.format.capitalize(), message.framing
        self._habits = Habits(spec.timezone, tuple(spec.nulls))
        self._mapped = isinstance(message.schemas, dict) or message.framing == "single_object"
        self._reader_for = lru_cache(maxsize=16)(self._reader)
        self._framed_reader_for = lru_cache(maxsize=256)(self._framed_reader)
        loaded = {path: _load(message, path, files) for path in message.schema_files}
        #: Under each id or fingerprint, the schemas that may have written such a message, by their paths.
        self.schemas: dict[str, dict[str, Any]] = {}
        given = message.schemas.items() if isinstance(message.schemas, dict) else [(DEFAULT, path) for path in loaded]
        for key, path in given:
            if self._framing == "single_object" and (key != DEFAULT or not isinstance(message.schemas, dict)):
                key = loaded[path].fingerprint
            self.schemas.setdefault(key, {})[path] = loaded[path]

    def refuse_confusable(self) -> None:
        """Pub/Sub's revision id names the newest revision that a message fits, which need not be its writer's."""
        groups = list(self.schemas.values())
        for group in groups if self._framing else [dict(ChainMap(*reversed(groups)))]:
            for (first, one), (second, other) in combinations(group.items(), 2):
                if found := one.confusion_with(other):
                    raise UsageError(
                        f"message.schema: a message can fit both {first} and {second}, with other values under each: "
                        f"{found}. Nothing tells which of them wrote it. Name only the one that producers use, or "
                        "send the other's messages to a topic of their own."
                    )

    def to_json(self, bodies: Sequence[bytes], attributes: Sequence[str | None]) -> list[bytes | str]:
        results: list[bytes | str] = []
        for body, text in zip(bodies, attributes, strict=True):
            try:
                written = _to_json(self._read_framed(body) if self._framing else self._reader_for(text)(body))
                if len(written) > limits.OPENED_BYTES:
                    raise Misfit(f"over the limit of {limits.OPENED_BYTES:,} bytes once opened")
                results.append(written)
            except Misfit as misfit:
                results.append(f"cannot be read as {self._format}: {misfit}{_likeness(body, text, self._framing)}")
            except Exception as error:  # No message may stop the job, whatever it makes a library do.
                results.append(f"cannot be read as {self._format}: it failed with {type(error).__name__}")
        return results

    def from_json(self, event: bytes, attributes: Mapping[str, str] | None = None) -> tuple[bytes, dict[str, str]]:
        sent = dict(attributes or {})
        choices = [key for key in self.schemas if key != DEFAULT or not self._framing] or [DEFAULT]
        revision = sent.pop(REVISION_ATTRIBUTE, None) or choices[-1]
        if revision != DEFAULT and not self._framing:
            sent[REVISION_ATTRIBUTE] = revision
        try:
            path, schema = list(self.schemas[self._known(revision)].items())[-1]
            as_json = _is_json(sent.get(ENCODING_ATTRIBUTE, ""))
            if self._framing and as_json:
                raise Misfit(f"a framed message is binary, so leave out the attribute {ENCODING_ATTRIBUTE}")
            prefix = self._prefix(revision)
        except Misfit as misfit:
            raise UsageError(f"The event cannot be written as {self._format}: {misfit}.") from None
        try:
            if prefix:
                return prefix + schema.write_framed(_parsed(event), self._habits), sent
            return schema.write(_parsed(event), self._habits, as_json), sent
        except Misfit as misfit:
            raise UsageError(f"The event does not fit {path}: {misfit}. Change the event or the schema.") from None

    def changes_to(self, other: Self) -> dict[tuple[str, str], str]:
        """For each key and path of a schema whose messages the other would not all read alike, the reason."""
        found = {}
        every = {path: schema for group in other.schemas.values() for path, schema in group.items()}
        for key, group in self.schemas.items():
            # With no id on one side, any of the other's files may be the one that is meant for these messages.
            now = other.schemas.get(key) or (every if key == DEFAULT or not other._mapped else {})
            for path, schema in group.items():
                reasons = [schema.change_to(each) for each in now.values()]
                if all(reasons):
                    found[key, path] = reasons[-1] if reasons else f"message.schema no longer has {key}"
        return found

    def writer_of(self, body: bytes, attributes: str | None) -> tuple[str, str] | None:
        """The key and the path of a schema that reads this binary body."""
        with suppress(Misfit):
            encoding, revision = _choices(attributes)
            is_framed = self._framing and framing.framing_of(body) == self._framing
            key = self._known(framing.key_of(body) if is_framed else "" if self._framing else revision)
            if _is_json(encoding) or isinstance(self.to_json([body], [attributes])[0], str):
                return None
            for path, schema in self.schemas[key].items():
                with suppress(Misfit):
                    if not is_framed:
                        schema.read(body)
                    return key, path
        return None

    def _prefix(self, revision: str) -> bytes:
        """With one file and no id for it, Confluent's prefix has the id 0, which no registry gives out."""
        if not self._framing or (revision == DEFAULT and self._mapped):
            return b""
        try:
            return framing.prefix_of(self._framing, "0" if revision == DEFAULT else revision)
        except (ValueError, OverflowError):
            raise Misfit(f"{json.dumps(revision[:40])} is not a schema's id") from None

    def _reader(self, attributes: str | None) -> Callable[[bytes], Any]:
        encoding, revision = _choices(attributes)
        schemas = list(self.schemas[self._known(revision)].values())
        if _is_json(encoding):
            return partial(_read_json, schemas[-1])
        return partial(_read_with_any, schemas) if schemas[1:] else schemas[0].read

    def _read_framed(self, body: bytes) -> Any:
        start, size = framing.PREFIXES[str(self._framing)]
        if body.startswith(start) and len(body) >= size:
            return self._framed_reader_for(body[:size])(body[size:])
        if not (self._mapped and DEFAULT in self.schemas):
            raise Misfit(f"it lacks the prefix of message.framing: {self._framing}; {_NAME_THE_DEFAULT}")
        return self._reader_for(None)(body)

    def _framed_reader(self, prefix: bytes) -> Callable[[bytes], Any]:
        return list(self.schemas[self._known(framing.key_of(prefix))].values())[-1].read_framed

    def _known(self, revision: str) -> str:
        """The key of the schema for a revision id, which is empty if the message has none."""
        if revision in self.schemas:
            return revision
        if not self._mapped or (not revision and DEFAULT in self.schemas):
            return DEFAULT
        if revision:
            what = {"confluent": "id", "single_object": "fingerprint", None: "revision"}[self._framing]
            raise Misfit(f"message.schema has no {what} {json.dumps(revision[:40])}; add it there, with its file")
        raise Misfit(f"it has no {REVISION_ATTRIBUTE}; {_NAME_THE_DEFAULT}")


def _load(message: Message, path: str, files: Mapping[str, bytes]) -> Any:
    """Only the library of the format in use is imported."""
    try:
        if message.format == "protobuf":
            from headrace.codecs.protobuf.schema import ProtobufSchema

            return ProtobufSchema(files[path], message.type)
        from headrace.codecs.avro.schema import AvroSchema

        beside = {name: files[name] for name in files if PurePosixPath(name).parent == PurePosixPath(path).parent}
        return AvroSchema(files[path], beside.copy)
    except UsageError as error:
        raise UsageError(f"message.schema: {path}: {error}") from error


def _read_with_any(schemas: list[Schema], body: bytes) -> Any:
    """A body that names no schema is read with the one that it fits."""
    readings, misfits = [], []
    for schema in reversed(schemas):
        try:
            readings.append(schema.read(body))
        except Misfit as misfit:
            misfits.append(misfit)
    if not readings:
        raise misfits[0]
    if any(other != readings[0] for other in readings[1:]):
        raise Misfit("it fits several files of message.schema, with other values under each")
    return readings[0]


def _choices(attributes: str | None) -> tuple[str, str]:
    """A message's encoding and revision. What its writer says counts for more than what its topic has worked out."""
    encoding, own_encoding, revision, own_revision = msgspec.structs.astuple(_named_choices(attributes or "{}"))
    return own_encoding or encoding, own_revision or revision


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


def _likeness(body: bytes, attributes: str | None, expected: str | None) -> str:
    if (found := framing.framing_of(body)) not in (None, expected):
        return f"; it starts as a framed message does, which needs message.framing: {found}"
    if body.startswith(b"Obj\x01"):
        return "; it looks like a whole Avro file, but a message holds one bare record"
    if body.startswith(b"{") and body.rstrip().endswith(b"}") and '"JSON"' not in (attributes or "").upper():
        return f"; it looks like JSON, which needs the attribute {ENCODING_ATTRIBUTE}=JSON, or message.format: json"
    return ""
