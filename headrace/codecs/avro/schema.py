"""One Avro schema, and the messages that are written with it."""

import io
import json
from collections.abc import Callable, Mapping
from typing import Any, Self

import fastavro

from headrace.codecs.avro import layout
from headrace.codecs.avro.datums import Datums, json_encoded
from headrace.codecs.avro.named_types import completed, not_a_schema
from headrace.codecs.avro.reader import Reader
from headrace.codecs.avro.types import Type, parse
from headrace.codecs.fitting import Habits


class AvroSchema:
    def __init__(self, content: bytes, siblings: Callable[[], Mapping[str, bytes]] = dict) -> None:
        self._written = completed(content, siblings)[0]
        try:
            self.top: Type = parse(self._written)
        except Exception as error:  # A wrong schema makes fastavro raise errors of many classes.
            raise not_a_schema(error) from error
        self._plain = self.top.for_fastavro()
        self.read = self.read_framed = Reader(self.top).read

    @property
    def fingerprint(self) -> str:
        """What the single-object encoding calls this schema."""
        return fastavro.schema.fingerprint(fastavro.schema.to_parsing_canonical_form(self._written), "CRC-64-AVRO")

    def read_json(self, value: Any) -> Any:
        """This goes by way of the binary encoding, so that both encodings of an event give the same JSON."""
        return self.read(self._binary(Datums(Habits(), encoded=True).fit(self.top, value)))

    def write(self, event: Any, habits: Habits, as_json: bool) -> bytes:
        datum = Datums(habits, encoded=False).fit(self.top, event)
        return json.dumps(json_encoded(datum), ensure_ascii=False).encode() if as_json else self._binary(datum)

    def write_framed(self, event: Any, habits: Habits) -> bytes:
        return self.write(event, habits, as_json=False)

    def change_to(self, other: Self) -> str | None:
        return layout.change(self.top, other.top)

    def confusion_with(self, other: Self) -> str | None:
        return layout.confusion(self.top, other.top)

    def _binary(self, datum: Any) -> bytes:
        body = io.BytesIO()
        fastavro.schemaless_writer(body, self._plain, datum)
        return body.getvalue()
