"""What makes two records one event: on which days a key counts, and how records with no key are told apart."""

import hashlib
import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace import sql
from headrace.decode import keys
from headrace.decode.results import Decoded
from headrace.messages import LOADED_ID, REPEAT_ATTRIBUTE, attributes_text, places_among_equals
from headrace.spec import Spec


def inputs_of(spec: Spec, name: str) -> list[str]:
    """A column and every column that it is computed from, in the spec's order."""
    needed = {name.lower()}
    for other, column in reversed(spec.columns.items()):
        if other.lower() in needed and column.expr:
            needed |= sql.column_names(column.expr)
    return [other for other in spec.columns if other.lower() in needed]


def spans_days(spec: Spec) -> bool:
    """Whether copies of one event can be on different days. They cannot if the key settles the day."""
    if not spec.key or (spec.unique or ("per_day" if spec.current else "always")) == "per_day":
        return False
    known, unknown = {name.lower() for name in spec.key}, set[str]()
    for name, column in spec.columns.items():
        is_computed = column.expr and not column.names_itself(name) and not sql.column_names(column.expr) & unknown
        (known if is_computed or name.lower() in known else unknown).add(name.lower())
    return not (spec.time and spec.time.lower() in known)


def has_own_time(spec: Spec) -> bool:
    """Whether a resend has the same time as the first sending, by which it can be known for one."""
    columns = {name: spec.columns[name] for name in inputs_of(spec, spec.time)} if spec.time else {}
    read = (column for name, column in columns.items() if not column.expr or column.names_itself(name))
    return any(column.meta not in ("publish_time", "message_id") for column in read)


def without_marks(messages: pa.Table) -> tuple[pa.Table, np.ndarray]:
    """The messages without the attribute that `publish` gives a file's repeated rows, and its number, or else 0."""
    attributes = messages["attributes"]
    if attributes.null_count == len(attributes) or not pc.any(pc.match_substring(attributes, REPEAT_ATTRIBUTE)).as_py():
        return messages, np.zeros(len(messages), np.int64)
    distinct, texts, numbers = attributes.combine_chunks().fill_null("{}").dictionary_encode(), [], []
    for found in map(json.loads, distinct.dictionary.to_pylist()):
        mark = found.pop(REPEAT_ATTRIBUTE, "")
        numbers.append(int(mark) if mark.isascii() and mark.isdigit() and len(mark) < 19 else 0)
        texts.append(attributes_text(found) if found else None)
    column = pa.array(texts, pa.string()).take(distinct.indices)
    unmarked = messages.set_column(messages.column_names.index("attributes"), "attributes", column)
    return unmarked, np.array(numbers, np.int64)[distinct.indices.to_numpy()]


def told_apart(spec: Spec, decoded: Decoded, marks: np.ndarray) -> Decoded:
    """For a spec that keeps repeats: give another key to each record that only looks like a copy.

    The repeats of a loaded file can lie in different batches, so `replay/rebuild/ranking.py` numbers those.
    """
    values, marks = decoded.values, marks[decoded.parents]
    found = original = values["_key"].combine_chunks()
    if beside := [_as_bytes(values[name].combine_chunks()) for name, each in spec.columns.items() if each.envelope]:
        found = _hashed([found, *beside])
    if spec.message.split:
        codes = found.fill_null(b"").dictionary_encode().indices.to_numpy()
        found = numbered(found, places_among_equals(decoded.parents.astype(np.int64) << 32 | codes), b"#")
    found = numbered(found, marks)
    if not has_own_time(spec):
        ids, times = (decoded.records[name].combine_chunks() for name in ("message_id", "publish_time"))
        from_a_file = pc.or_(pc.match_substring_regex(ids, f"^{LOADED_ID}"), pa.array(marks > 0))
        found = found if from_a_file.false_count == 0 else pc.if_else(from_a_file, found, _hashed([ids, times]))
    if found is original:
        return decoded
    accepted = found.filter(~(decoded.rejected | decoded.filtered))
    return replace(decoded, values=_with_key(values, found), rows=_with_key(decoded.rows, accepted))


def numbered(found: pa.Array, places: np.ndarray, within: bytes = b"") -> pa.Array:
    """The first of some equal records keeps its key. SQL works out the same for the others, so the hash is MD5.

    `within` keeps a place in a message apart from the same place in a file.
    """
    if not (later := places > 1).any():
        return found
    pairs = zip(found.filter(later).fill_null(b"").to_pylist(), places[later].tolist(), strict=True)
    digests = [hashlib.md5(key + within + b"%d" % place, usedforsecurity=False).digest() for key, place in pairs]
    return pc.replace_with_mask(found, later, pa.array(digests, pa.binary()))


def _as_bytes(values: pa.Array) -> pa.Array:
    if pa.types.is_nested(values.type):
        values = pa.array([json.dumps(value, default=str) for value in values.to_pylist()], pa.string())
    return keys.key_bytes([values]).fill_null(b"")


def _hashed(columns: list[pa.Array]) -> pa.Array:
    return keys.digests(keys.key_bytes(columns).fill_null(b"").to_pylist())


def _with_key(table: pa.Table, found: pa.Array) -> pa.Table:
    return table.set_column(table.column_names.index("_key"), table.schema.field("_key"), found)
