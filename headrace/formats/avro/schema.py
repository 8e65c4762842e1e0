"""One Avro schema, and the messages that are written with it."""

import io
import json
from typing import Any

import fastavro

from headrace.errors import UsageError
from headrace.formats.avro.datums import Datums, json_encoded
from headrace.formats.avro.reader import Reader
from headrace.formats.avro.types import Type, parse
from headrace.formats.fitting import Habits


class AvroSchema:
    def __init__(self, content: bytes) -> None:
        try:
            self.top: Type = parse(json.loads(content))
        except Exception as error:  # A wrong schema makes fastavro raise errors of many classes.
            problem = "it is not JSON" if isinstance(error, json.JSONDecodeError | UnicodeError) else repr(error)[:300]
            raise UsageError(f"not an Avro schema: {problem}. Give an .avsc file.") from error
        self._plain = self.top.for_fastavro()
        self.read = Reader(self.top).read

    def read_json(self, value: Any) -> Any:
        """This goes by way of the binary encoding, so that both encodings of an event give the same JSON."""
        return self.read(self._binary(Datums(Habits(), encoded=True).fit(self.top, value)))

    def write(self, event: Any, habits: Habits, as_json: bool) -> bytes:
        datum = Datums(habits, encoded=False).fit(self.top, event)
        return json.dumps(json_encoded(datum), ensure_ascii=False).encode() if as_json else self._binary(datum)

    def _binary(self, datum: Any) -> bytes:
        body = io.BytesIO()
        fastavro.schemaless_writer(body, self._plain, datum)
        return body.getvalue()
