"""Taking erased subjects' records out of messages. The stream, `load`, replay and `erase` all use this one rule."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace import limits
from headrace.archive import filings
from headrace.archive.filings import OWNED
from headrace.decode import clock, field_values, opening
from headrace.decode.decoder import Decoder
from headrace.decode.fields import present
from headrace.decode.subjects import NEVER, Subjects
from headrace.messages import PROBLEM_ATTRIBUTE, TIMESTAMP, attributes_text
from headrace.spec import Spec

#: `by_mention` marks a record whose subject cannot be read, and which mentions an erased value.
ERASED_SCHEMA = pa.schema({"message_id": pa.string(), "publish_time": TIMESTAMP, "by_mention": pa.bool_()})
_PIECE_BYTES = 4_096
_GZIP_PIECE_BYTES = 8


def subject_column(spec: Spec, recorded: str) -> str | None:
    """The column that an erasure applies to: the one that it was made for, unless the spec has since lost that."""
    column = spec.columns.get(recorded)
    return recorded if column and column.scalar and column.type in ("STRING", "INT64") else spec.subject


@dataclass(frozen=True)
class Eraser:
    spec: Spec
    decoder: Decoder
    subjects: Subjects
    #: Whether what the subjects did after their erasure counts too.
    of_any_time: bool = False

    def clean(self, messages: pa.Table) -> tuple[pa.Table, pa.Table]:
        """The messages without the erased records, and a table of those. Any other message stays as it is."""
        found, places = [ERASED_SCHEMA.empty_table()], {}
        for records in self.decoder.records(messages) if self.subjects.count and len(messages) else ():
            parents = records["parent"].to_numpy() if self.decoder.opener else np.arange(len(records))
            erased, by_mention = self._marks(messages, records, parents)
            listed = records.select(ERASED_SCHEMA.names[:2]).append_column("by_mention", pa.array(by_mention))
            found.append(listed.replace_schema_metadata().filter(erased))
            for row in np.unique(parents[erased]).tolist():
                places[row] = erased[slice(*np.searchsorted(parents, [row, row + 1]))]
        return self._without(messages, places) if places else messages, pa.concat_tables(found)

    def _marks(self, messages: pa.Table, records: pa.Table, parents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which records are erased, and which of those only by a mention."""
        columns = {key: subject_column(self.spec, key[0]) for key in self.subjects.hashes}
        names = [name for name in dict.fromkeys([*columns.values(), self.spec.time]) if name]
        values = self.decoder.some_values(records, names).combine_chunks() if names else None
        until, unreadable = np.full(len(records), NEVER), np.zeros(len(records), bool)
        for key, name in columns.items():
            subjects = values[name].chunk(0) if values and name else pa.nulls(len(records), pa.string())
            until = np.maximum(until, self.subjects.among(*key, subjects))
            # An empty text names no one. It is also how Protobuf gives a field that was not set.
            unreadable |= np.asarray(pc.equal(subjects.cast(pa.string()), "").fill_null(True))
        unreadable &= until == NEVER
        until[unreadable] = self._mentioned_in(self._texts(messages, records, parents, unreadable))
        if self.spec.message.format != "json":
            bodies = _binary_bodies(messages, parents, unreadable)
            framed = self.subjects.mentioned_in(bodies, self.spec.message.format, numbers=False)
            until[unreadable] = np.maximum(until[unreadable], framed)
        for binary, by_place in self._without_names(messages, parents, unreadable).items():
            places = [*by_place]
            until[places] = np.maximum(until[places], self.subjects.mentioned_in(by_place.values(), binary))
        erased = (until != NEVER) & (self.of_any_time | (self._earliest(records, values) <= until))
        return erased, erased & unreadable

    def _without_names(
        self, messages: pa.Table, parents: np.ndarray, chosen: np.ndarray
    ) -> dict[str | None, dict[int, bytes]]:
        """The bodies that can have no field's name, so that a long number counts anywhere, by their binary format.

        They are the rows of a table that do not fit its header, and the binary messages that cannot be read.
        """
        found: dict[str | None, dict[int, bytes]] = defaultdict(dict)
        opener, kind = self.decoder.opener, self.spec.message.format
        alone = np.bincount(parents) == 1
        for place in np.flatnonzero(chosen & alone[parents]).tolist():
            attributes = messages["attributes"][parents[place]].as_py()
            is_misfit = PROBLEM_ATTRIBUTE in (attributes or "")
            if is_misfit or kind != "json":
                body = messages["data"][parents[place]].as_py()
                [opened] = _salvaged(body) or [body]
                if not opened.startswith(b'{"') and not (opener and opener.binary_as_json(body, attributes)):
                    found[None if is_misfit else kind][place] = opened
        return found

    def _earliest(self, records: pa.Table, values: pa.Table | None) -> np.ndarray:
        """The event's time or its arrival, whichever came first. An event with no time is as early as can be."""
        if not (values and self.spec.time):
            return np.full(len(records), NEVER)
        times = values[self.spec.time].chunk(0)
        micros = times.cast(TIMESTAMP if times.type == TIMESTAMP else pa.timestamp("us")).cast(pa.int64()).fill_null(0)
        instants = (
            micros.to_numpy() if times.type == TIMESTAMP else clock.instants(micros.to_numpy(), self.spec.timezone)
        )
        return np.where(
            present(times), np.minimum(instants, records["publish_time"].cast(pa.int64()).to_numpy()), NEVER
        )

    def _texts(self, messages: pa.Table, records: pa.Table, parents: np.ndarray, chosen: np.ndarray) -> Iterator[bytes]:
        """All that belongs to each chosen record: its message's attributes too, and the body if it is alone there."""
        opener = self.decoder.opener
        own = ["content", "data", "envelope"] if opener else []
        parts = zip(*(records[name].filter(chosen).to_pylist() for name in ["message_id", *own]), strict=True)
        alone = np.bincount(parents) == 1
        for row, (_, *texts) in zip(parents[chosen].tolist(), parts, strict=True):
            body = messages["data"][row].as_py() if alone[row] else b""
            attributes = messages["attributes"][row].as_py()
            # In a binary body, a tag or a length can look like one more letter of a value, and so spell another.
            read = opener.binary_as_json(body, attributes) if opener else None
            yield b"\0".join([*texts, (attributes or "").encode(), *([read] if read else [body, *_salvaged(body)])])

    def _without(self, messages: pa.Table, places: dict[int, np.ndarray]) -> pa.Table:
        """`places` says, for each message that loses records, which of its records those are."""
        pieces, start = [], 0
        for row, erased in sorted(places.items()):
            pieces.append(messages.slice(start, row - start))
            if not erased.all():
                pieces.append(pa.Table.from_pylist([self._remains(messages.slice(row, 1), erased)], messages.schema))
            start = row + 1
        return pa.concat_tables([*pieces, messages.slice(start)]).combine_chunks()

    def _remains(self, one: pa.Table, erased: np.ndarray) -> dict[str, Any]:
        assert self.decoder.opener is not None
        [message] = one.to_pylist()
        message["data"] = self.decoder.opener.without(message, set(np.flatnonzero(erased).tolist()), self._mentions)
        message["attributes"] = message["attributes"] and self._other_attributes(message["attributes"])
        if message.get(OWNED.name):
            message[OWNED.name] = filings.as_text(filings.owned(one, np.zeros(len(erased), np.int64))[~erased])
        return message

    def _mentioned_in(self, texts: Iterable[bytes]) -> np.ndarray:
        """Any value counts after the subject's field name. One that could not stand by chance counts anywhere."""
        fields = [
            (key, frozenset(field_values.paths_of(self.spec, name)), self.spec.columns[name].type == "INT64")
            for key in self.subjects.hashes
            if (name := subject_column(self.spec, key[0]))
        ]
        named = []

        def noted(text: bytes) -> bytes:
            times = [NEVER]
            for key, paths, numeric in fields:
                times += self.subjects.times_of(*key, field_values.values_after(paths, text, numeric))
            named.append(max(times))
            return text

        anywhere = self.subjects.mentioned_in(map(noted, texts), numbers=False)
        return np.maximum(anywhere, np.array(named, np.int64))

    def _mentions(self, text: bytes) -> bool:
        return bool(self._mentioned_in([text])[0] != NEVER)

    def _other_attributes(self, text: str) -> str | None:
        """An attribute that mentions an erased subject goes, unless a column reads it."""
        columns = self.spec.columns.values()
        if any(column.meta == "attributes" for column in columns) or not self._mentions(text.encode()):
            return text
        read = {name.casefold() for column in columns for name in column.attribute}
        kept = {
            name: value
            for name, value in json.loads(text).items()
            if name.casefold() in read or not self._mentions(f"{name}={value}".encode())
        }
        return attributes_text(kept) if kept else None


def _binary_bodies(messages: pa.Table, parents: np.ndarray, chosen: np.ndarray) -> Iterator[bytes]:
    """For each chosen record, its message's body if it is alone there. One in a JSON encoding has no lengths."""
    alone = np.bincount(parents) == 1
    for row in parents[chosen].tolist():
        body = messages["data"][row].as_py() if alone[row] else b""
        [opened] = _salvaged(body) or [body]
        yield b"" if opened.startswith(b'{"') else opened


def _salvaged(body: bytes) -> list[bytes]:
    """As much as can be decompressed of a body, whatever the spec says, and even if it is cut short."""
    pieces: list[bytes] = []
    with suppress(OSError, zlib.error, pa.ArrowException):
        if body.startswith(opening.GZIP_START):
            stream, size = zlib.decompressobj(wbits=31), 0
            # Small pieces go in, since a piece in which the damage lies gives nothing.
            for start in range(0, len(body), _GZIP_PIECE_BYTES):
                pieces.append(stream.decompress(body[start : start + _GZIP_PIECE_BYTES]))
                if (size := size + len(pieces[-1])) > limits.OPENED_BYTES:
                    break
        elif body.startswith(opening.ZSTD_START):
            reader = pa.input_stream(pa.py_buffer(body), "zstd")
            while len(pieces) * _PIECE_BYTES <= limits.OPENED_BYTES and (piece := reader.read(_PIECE_BYTES)):
                pieces.append(piece)
    return [b"".join(pieces)] if pieces else []
