"""What `init` learns from a sample of stored messages: how their bodies are compressed and framed."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

import pyarrow as pa

from headrace import files
from headrace.codecs import framing
from headrace.decode.opening import GZIP_START, ZSTD_START, Opener
from headrace.decode.sizes import Estimator
from headrace.errors import UsageError
from headrace.files import stored_messages
from headrace.spec import Column, Spec
from headrace.spec.files import read_files
from headrace.spec.message import Message

#: Among what is found, the one Confluent id of the sample. The spec lists it, so that another is not taken for it.
SCHEMA_ID = "id"


@dataclass
class Bodies:
    #: The spec's `message` section so far. Its schema's path is relative to the working folder.
    given: dict[str, str]
    #: The keys that the sample adds to it.
    found: dict[str, str] = field(default_factory=dict)
    are_stored: bool = False

    def opened(self, sources: Iterable[files.Source]) -> Iterator[files.Source]:
        """The same files, except that one of stored messages gives the events in their bodies."""
        for file, batches in sources:
            rest = iter(batches)
            first = [batch for batch in [next(rest, None)] if batch is not None]
            if first and stored_messages.are_stored_messages(first[0]):
                self.are_stored = True
                stored = stored_messages.read(chain(first, rest), file.path)
                yield files.DataFile(file.path), chain.from_iterable(map(self._events, stored))
            else:
                yield file, chain(first, rest)

    def _events(self, batch: pa.Table) -> Iterator[pa.Table]:
        bodies = batch["data"].slice(0, 100).to_pylist()
        for kind, start in ("gzip", GZIP_START), ("zstd", ZSTD_START):
            if any(body.startswith(start) for body in bodies):
                self.found["compression"] = kind
        # A bare Avro body may start as a prefix does, so a framing is taken only if it reads more of the sample.
        seen = dict.fromkeys(filter(None, map(framing.framing_of, bodies)))
        choices = [self.found, *(self.found | {"framing": name} for name in seen)]
        self.found |= max(choices, key=lambda choice: self._readable(choice, batch.slice(0, 100)))
        ids = {framing.key_of(body) for body in bodies if framing.framing_of(body) == "confluent"}
        if self.given.get("format") == "avro" and self.found.get("framing") == "confluent" and len(ids) == 1:
            self.found[SCHEMA_ID] = ids.pop()
        if not (self.given or self._readable(self.found, batch)):
            raise UsageError("The sample's messages are not JSON objects. If they are Avro or Protobuf, add --schema.")
        for records in self._opener(self.found).open(batch):
            yield records.filter(records["verdict"].is_null()).select(["data", "attributes"])

    def _readable(self, settings: dict[str, str], batch: pa.Table) -> int:
        with suppress(ValueError):  # Not every framing goes with every format.
            records = next(self._opener(settings).open(batch))
            texts = records.filter(records["verdict"].is_null())["data"].to_pylist()
            return sum(text.lstrip().startswith(b"{") for text in texts)
        return 0

    def _opener(self, settings: dict[str, str]) -> Opener:
        message = Message.model_validate(self.given | {key: settings[key] for key in settings if key != SCHEMA_ID})
        spec = Spec(name="sample", columns={"any": Column(type="STRING")}, message=message)
        return Opener(spec, read_files(spec), Estimator(spec.columns))
