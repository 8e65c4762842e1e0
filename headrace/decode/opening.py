"""Opening messages into records: decompress, read the format, split, and then run the user's transform on each.

A table of records has the columns of a table of messages, with each record's JSON as `data`, and also:

- `parent`: the row of its message.
- `envelope`: the fields beside its list that columns read, as a JSON object.
- `content`: its JSON before the transform, which identifies it when the spec has no key. For a message that cannot
  be opened, it is the start of the message's bytes.
- `verdict`: the reason, if it is already known to be rejected or filtered.
"""

import gzip
import io
import re
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace import limits, messages
from headrace.codecs import codec_for
from headrace.codecs.framing import unframed_json
from headrace.decode import paths, remains
from headrace.decode.problems import Verdicts, grouped
from headrace.decode.results import Decoded, Placed
from headrace.decode.screening import screen
from headrace.decode.sizes import Estimator
from headrace.decode.splitting import Text, Unopenable, split
from headrace.decode.transform import Transform
from headrace.spec import Spec

NO_RECORDS = "filtered: the message holds no records"
LEFT_OUT = "filtered by the transform"
TOMBSTONE = "filtered: an empty message is a tombstone"
#: These verdicts filter a record. Any other rejects it.
FILTERS = (NO_RECORDS, LEFT_OUT, TOMBSTONE)
#: A change feed follows a delete with one of these, which says nothing that the delete did not.
_TOMBSTONES = (b"", b"null")

GZIP_START, ZSTD_START = b"\x1f\x8b\x08", b"\x28\xb5\x2f\xfd"
#: A loaded row is JSON whatever the spec's format.
_LOADED = re.compile(messages.LOADED_ID)
#: Before a binary message is read, its JSON is taken to be this many times its size.
_BINARY_GROWTH = 10


@dataclass
class _Opened:
    """The records of the messages that have been opened so far. All lists but `texts` have an entry for a message."""

    first: int
    texts: list[Text] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)
    envelopes: list[bytes] = field(default_factory=list)
    verdicts: list[str | None] = field(default_factory=list)
    size: int = 0
    #: The indexes of the records of each message that has lost others to an erasure, by its place among these.
    indexes: dict[int, list[int]] = field(default_factory=dict)


class Opener:
    def __init__(self, spec: Spec, files: Mapping[str, bytes], estimator: Estimator) -> None:
        self._message, self._estimator = spec.message, estimator
        self._has_tombstones = bool(spec.current)
        self._codec = codec_for(spec, files)
        self._transform = Transform(spec, files) if spec.transform else None
        self._reads_attributes = any(column.attribute or column.meta for column in spec.columns.values())
        self._envelope_fields = {
            str(step).casefold()
            for column in spec.columns.values()
            for path in column.envelope
            for step, _ in paths.first_steps(path)
        }

    def sizes(self, batch: pa.Table) -> np.ndarray:
        """An estimate of the bytes that each message's rows take. A compressed message is decompressed to find out."""
        if not (self._message.compression or self._message.split or self._codec):
            return self._estimator.sizes(batch)
        return np.fromiter(map(self._size, batch["data"].to_pylist()), np.int64, len(batch))

    def _size(self, body: bytes) -> int:
        try:
            body = self.decompressed(body)
        except Unopenable:
            return len(body)
        if self._codec:
            return self._estimator.size_of(len(body) * _BINARY_GROWTH, len(body) // 16, bool(self._message.split))
        return self._estimator.size_of(len(body), body.count(b"{"), bool(self._message.split))

    def open(self, batch: pa.Table) -> Iterator[pa.Table]:
        """The records in order, in tables of a bounded size. Each message has at least one, and all in one table."""
        opened = _Opened(0)
        columns = (batch[name].to_pylist() for name in ("data", "attributes", "message_id"))
        for row, (body, attributes, message_id) in enumerate(zip(*columns, strict=True)):
            try:
                texts, beside, indexes = self._records(body, attributes, message_id)
                envelope, size = self._measured(texts, beside, attributes)
                if indexes:
                    opened.indexes[len(opened.counts)] = indexes
                verdict = None if texts else NO_RECORDS
            except Exception as error:  # No message may stop the job, whatever it makes a library raise.
                verdict = str(error) if isinstance(error, Unopenable) else f"opening failed with {type(error).__name__}"
                texts, envelope, size = [], b"{}", 0
            opened.texts += texts or [b"{}"]
            opened.counts.append(len(texts) or 1)
            opened.envelopes.append(envelope)
            opened.verdicts.append(verdict)
            opened.size += size
            if opened.size >= messages.BATCH_BYTES or len(opened.texts) >= messages.BATCH_MESSAGES:
                yield self._table(batch, opened)
                opened = _Opened(row + 1)
        if opened.counts or not len(batch):
            yield self._table(batch, opened)

    def without(self, message: dict[str, Any], places: Collection[int], is_unwanted: Callable[[bytes], bool]) -> bytes:
        """The body of a split message without the records at these places.

        An unwanted field of the envelope goes too, unless a column reads it.
        """
        texts, beside, indexes = self._records(message["data"], message["attributes"], message["message_id"])
        kept = [place for place in range(len(texts)) if place not in places]
        envelope = {
            name: msgspec.Raw(text)
            for name, text in zip(beside, map(msgspec.json.encode, beside.values()), strict=True)
            if name.casefold() in self._envelope_fields or not is_unwanted(msgspec.json.encode(name) + b":" + text)
        }
        return remains.write([indexes[n] for n in kept] if indexes else kept, [texts[n] for n in kept], envelope)

    def binary_as_json(self, body: bytes, attributes: str | None) -> bytes | None:
        """The whole of an Avro or Protobuf message as JSON. None for any other, and for one that cannot be read."""
        with suppress(Exception):  # As in `open`, no message may stop the job.
            if self._codec:
                [result] = self._codec.to_json([self.decompressed(body)], [attributes])
                return None if isinstance(result, str) else bytes(result)
        return None

    def _records(
        self, body: bytes, attributes: str | None, message_id: str
    ) -> tuple[Sequence[Text], dict[str, Any], list[int] | None]:
        """One message's records, the fields beside them, and their indexes if those are not 0, 1, 2 and so on."""
        if attributes and messages.PROBLEM_ATTRIBUTE in attributes:
            return [body], {}, None  # The file reader could not make an object of it, and screening says why.
        if self._message.split and body.startswith(remains.START):
            indexes, records, envelope = remains.read(body)
            return records, envelope, indexes
        text = self.decompressed(body)
        if self._has_tombstones and text in _TOMBSTONES:
            raise Unopenable(TOMBSTONE)
        if self._codec and not _LOADED.fullmatch(message_id):
            [result] = self._codec.to_json([text], [attributes])
            if isinstance(result, str):
                raise Unopenable(result)
            text = result
        elif self._message.framing:
            text = unframed_json(text)
        if not self._message.split or text.startswith((GZIP_START, ZSTD_START)):
            return [text or (b"{}" if self._reads_attributes else b"")], {}, None
        return *split(text, self._message.split), None

    def _measured(self, texts: Sequence[Text], beside: dict[str, Any], attributes: str | None) -> tuple[bytes, int]:
        """The envelope's fields that columns read, and the bytes that the message takes in a table of records."""
        if not self._message.split:
            return b"{}", len(texts[0])
        envelope = msgspec.json.encode(
            {name: beside[name] for name in beside if name.casefold() in self._envelope_fields}
        )
        repeated = len(envelope) + (len((attributes or "").encode()) if self._reads_attributes else 0)
        if len(texts) * (repeated + self._estimator.row_bytes) > limits.MESSAGE_ROWS_BYTES:
            raise Unopenable(f"its records would make over {limits.MESSAGE_ROWS_BYTES:,} bytes of rows")
        return envelope, sum(map(len, texts)) + len(texts) * repeated

    def decompressed(self, body: bytes) -> bytes:
        kind = self._message.compression
        if not (kind and body.startswith(GZIP_START if kind == "gzip" else ZSTD_START)):
            return body
        try:
            reader = gzip.open(io.BytesIO(body)) if kind == "gzip" else pa.input_stream(pa.py_buffer(body), kind)  # noqa: SIM115
            pieces, size = [], 0
            # Asking for the whole limit at once would allocate that much for every message.
            while size <= limits.OPENED_BYTES and (piece := reader.read(max(size, 65_536) // 2)):
                pieces.append(piece)
                size += len(piece)
        except (OSError, EOFError, zlib.error, pa.ArrowException):
            raise Unopenable(f"truncated or damaged {kind}") from None
        if size > limits.OPENED_BYTES:
            raise Unopenable(f"over the limit of {limits.OPENED_BYTES:,} bytes once decompressed")
        return b"".join(pieces)

    def _table(self, batch: pa.Table, opened: _Opened) -> pa.Table:
        counts = np.array(opened.counts, np.int64)
        own = np.repeat(np.arange(len(counts)), counts)
        some = batch.slice(opened.first, len(counts))
        ids, attributes = some["message_id"].take(own), some["attributes"]
        if self._message.split:
            firsts = counts.cumsum() - counts
            indexes = np.arange(len(own)) - firsts[own]
            for place, given in opened.indexes.items():
                indexes[firsts[place] :][: len(given)] = given
            ids = messages.record_ids(ids, indexes)
        if not self._reads_attributes:  # They are then needed only for the file reader's problem.
            attributes = pc.if_else(pc.match_substring(attributes, messages.PROBLEM_ATTRIBUTE), attributes, None)
        data, verdicts = _packed(opened.texts), pa.array(opened.verdicts, pa.string()).take(own)
        starts = pc.binary_slice(
            pc.if_else(pa.array(opened.verdicts, pa.string()).is_null(), None, some["data"]), 0, 1_000
        )
        records = pa.table(
            {
                "data": data,
                "attributes": attributes.take(own),
                "message_id": ids,
                "publish_time": some["publish_time"].take(own),
                "parent": opened.first + own,
                "envelope": pa.array(opened.envelopes, pa.binary()).take(own),
                "content": pc.if_else(verdicts.is_null(), data, starts.take(own).combine_chunks()),
                "verdict": verdicts,
            }
        )
        return _transformed(records, self._transform) if self._transform else records


def _packed(texts: list[Text]) -> pa.Array:
    ends = np.concatenate([[0], np.fromiter(map(len, texts), np.int64, len(texts)).cumsum()]).astype(np.int32)
    return pa.Array.from_buffers(pa.binary(), len(texts), [None, pa.py_buffer(ends), pa.py_buffer(b"".join(texts))])


def _transformed(records: pa.Table, transform: Transform) -> pa.Table:
    """A record that the transform filters or fails on stays as it was, so that it is counted on its own day."""
    (data, unfit), verdicts = screen(records), records["verdict"].to_pylist()
    rows = [row for row, verdict in enumerate(verdicts) if verdict is None and row not in unfit]
    for row in unfit:
        data[row] = records["data"][row].as_py()
    for row, result in zip(rows, transform([data[row] for row in rows]), strict=True):
        if isinstance(result, bytes):
            data[row] = result
        else:
            verdicts[row] = result or LEFT_OUT
    return _with(records, data=pa.array(data, pa.binary()), verdict=pa.array(verdicts, pa.string()))


def refusing(records: pa.Table, parents: np.ndarray, reason: str) -> pa.Table:
    """The same records, except that each of these messages is one rejected record with no content."""
    parent = records["parent"].to_numpy()
    refused = np.isin(parent, parents)
    data, verdict = pc.if_else(refused, b"{}", records["data"]), pc.if_else(refused, reason, records["verdict"])
    return _with(records, data=data, verdict=verdict).filter(~refused | (np.diff(parent, prepend=-1) > 0))


def _with(table: pa.Table, **columns: pa.Array) -> pa.Table:
    return pa.table({name: columns.get(name, table[name]) for name in table.column_names})


def with_tombstones(batch: pa.Table) -> pa.Table:
    """Messages that need no opening, with the verdict on each that is a tombstone."""
    return batch.append_column("verdict", pc.if_else(pc.is_in(batch["data"], pa.array(_TOMBSTONES)), TOMBSTONE, None))


def give_known(records: pa.Table, verdicts: Verdicts) -> np.ndarray:
    """Give the verdicts that opening the messages has reached, and return which of those records are filtered."""
    filtered = np.zeros(len(records), bool)
    if "verdict" in records.column_names:
        known = np.flatnonzero(records["verdict"].is_valid().to_numpy())
        reasons = dict(zip(known.tolist(), records["verdict"].take(known).to_pylist(), strict=True))
        for rows, reason in grouped(reasons):
            filtered[verdicts.give(rows, reason)] = reason in FILTERS
    return filtered


def origins(records: pa.Table, dated: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `parents` and `settled` of Placed."""
    if "parent" not in records.column_names:
        return np.arange(len(records)), dated
    return records["parent"].to_numpy(), dated & records["verdict"].is_null().to_numpy()


def too_spread(messages: pa.Table, part: Placed | Decoded) -> np.ndarray:
    """The messages that would take too many objects or bytes, since each is archived whole under each of its days."""
    days = part.days.cast(pa.int32()).to_numpy().astype(np.int64)
    parents, counts = np.unique(np.unique(part.parents << 32 | days & 2**32 - 1) >> 32, return_counts=True)
    sizes = pc.binary_length(messages["data"]).to_numpy()[parents]
    return parents[(counts > limits.DAYS_PER_MESSAGE) | (counts * sizes > limits.FILED_BYTES)]
