"""Decoding messages in memory, choosing among copies as the warehouse would, and comparing two results."""

from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace import display
from headrace.decode import Decoded, sameness
from headrace.decode.decoder import Decoder
from headrace.decode.keys import key_bytes
from headrace.decode.results import joined
from headrace.messages import LOADED_ID, places_among_equals
from headrace.spec import Spec

IDENTITY = ["event_date", "_message_id", "_publish_time"]


def decode_all(decoder: Decoder, messages: pa.Table, day: date | None = None) -> Decoded:
    parts, before = [], 0
    for batch in list(decoder.batches(messages)) or [messages]:
        part = decoder.decode(batch, day)
        parts.append(replace(part, parents=part.parents + before))
        before += len(batch)
    return joined(parts)


def for_ranking(spec: Spec, rows: pa.Table) -> pa.Table:
    """Only the columns that `winners` needs."""
    return rows.select([*IDENTITY, "_key", *([spec.keep.latest] if spec.keep.latest else [])])


def winners(spec: Spec, rows: pa.Table) -> np.ndarray:
    """For each accepted row, the index of the row that is kept for its event. This follows `tables.view.winners`."""
    rows = for_ranking(spec, rows).append_column("_headrace_id_length", pc.utf8_length(rows["_message_id"]))
    latest = [(spec.keep.latest, "descending")] if spec.keep.latest else []
    direction = "descending" if spec.keep.last else "ascending"
    arrival = [(name, direction) for name in ("_publish_time", "_headrace_id_length", "_message_id")]
    order = pc.sort_indices(rows, latest + arrival).to_numpy().astype(np.int64)
    events = _codes(_keys(spec, rows)) << 32 | (0 if sameness.spans_days(spec) else _codes(rows["event_date"]))
    _, firsts, of_row = np.unique(events[order], return_index=True, return_inverse=True)
    result = np.empty(len(rows), np.int64)
    result[order] = order[firsts][of_row]
    return result


def _keys(spec: Spec, rows: pa.Table) -> pa.Array:
    """As in `ranking.with_repeats_numbered`, a row that repeats an earlier one of its file gets a key of its own."""
    keys = rows["_key"].combine_chunks()
    if not spec.keeps_repeats or spec.message.split:
        return keys
    ids = rows["_message_id"].combine_chunks()
    alike = [
        keys,
        pc.utf8_slice_codeunits(ids, 0, 16),
        rows["event_date"].combine_chunks(),
        rows["_publish_time"].combine_chunks(),
    ]
    loaded = pc.match_substring_regex(ids, f"^{LOADED_ID}").to_numpy(zero_copy_only=False)
    return sameness.numbered(keys, places_among_equals(_codes(key_bytes(alike))) * loaded)


def _codes(values: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return pc.index_in(values, pc.unique(values)).to_numpy().astype(np.int64)


def differing(before: pa.Table, after: pa.Table, name: str) -> np.ndarray:
    """The rows in which a column would be shown otherwise. Both tables have the same records."""
    new = after[name]
    old = before[name] if name in before.column_names else pa.nulls(len(after), new.type)
    if old.type == new.type and pa.chunked_array(old).equals(new):
        return np.zeros(len(after), bool)
    if old.type == new.type and not pa.types.is_nested(new.type):
        unequal = pc.coalesce(pc.not_equal(old, new), pc.xor(old.is_null(), new.is_null()))
        return unequal.to_numpy(zero_copy_only=False)
    pairs = zip(texts(before, name), texts(after, name), strict=True)
    return np.array([one != other for one, other in pairs], bool)


def texts(rows: pa.Table, name: str) -> list[str | None]:
    """A column's values as `query` shows them. A column that the rows lack is null."""
    if name not in rows.column_names:
        return [None] * len(rows)
    return [None if row[name] is None else display.cell(row[name]) for row in display.records(rows.select([name]))]
