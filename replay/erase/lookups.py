"""Erased subjects in lookups, whose contents each stored plan keeps."""

import base64
import json
from collections.abc import Iterator

import pyarrow as pa

from headrace.archive import plan_rewrites
from headrace.archive.catalog import Catalog
from headrace.decode import field_values
from headrace.decode.erasing import subject_column
from headrace.decode.subjects import NEVER, Subjects
from headrace.errors import Conflict
from headrace.plan.job import Job


def still_holding(job: Job, subjects: Subjects) -> list[str]:
    """A sentence for each present lookup that has one of them. Its file or table is the user's own to change."""
    stored = json.loads(job.plan.dumps())["lookups"]
    return [
        f"{lookup.file or lookup.table} still has one of these subjects, and the archive keeps a copy of it for "
        f"lookups.{name}. Remove their rows from it."
        for name, lookup in job.spec.lookups.items()
        if _holds(job, name, _table(stored[name]), subjects)
    ]


def empty_former(job: Job) -> None:
    """Empty each lookup of an earlier plan that differs from the present one. Nothing is computed from those again.

    They are not searched, since a row that is matched on an address or a device can be a person's without naming them.
    """
    store, present = job.archive.store, set(json.loads(job.plan.dumps())["lookups"].values())

    def emptied(content: bytes) -> bytes:
        stored = json.loads(content)
        lookups = {name: text if text in present else _without_rows(text) for name, text in stored["lookups"].items()}
        if lookups == stored["lookups"]:
            return content
        if Catalog.read(store).plan != job.fingerprint:
            raise Conflict("Another command has applied a changed spec meanwhile. Run this again.")
        return json.dumps(stored | {"lookups": lookups}, indent=1).encode()

    plan_rewrites.rewrite_others(store, job.fingerprint, emptied)


def _table(text: str) -> pa.Table:
    return pa.ipc.open_stream(base64.b64decode(text)).read_all()


def _without_rows(text: str) -> str:
    sink = pa.BufferOutputStream()
    pa.ipc.new_stream(sink, _table(text).schema).close()
    return base64.b64encode(sink.getvalue()).decode()


def _holds(job: Job, name: str, table: pa.Table, subjects: Subjects) -> bool:
    """A column that is named like the subject must equal a value. Any other text may mention one."""
    lookup = job.spec.lookups[name]
    columns = [({column, lookup.match[column]}, values) for column, values in _matched(job, name, table["_match"])]
    columns += [({column, take.source}, table[column].combine_chunks()) for column, take in lookup.take.items()]
    found = []
    for names, values in columns:
        if is_text := pa.types.is_string(values.type):
            found.append(subjects.mentioned_in((text.encode() for text in values.drop_null().to_pylist()), None, False))
        for recorded, salt in subjects.hashes if is_text or pa.types.is_integer(values.type) else ():
            column = subject_column(job.spec, recorded)
            own = {path.casefold() for path in field_values.paths_of(job.spec, column)} if column else set()
            if own & {each.casefold() for each in names}:
                found.append(subjects.among(recorded, salt, values))
    return any((times != NEVER).any() for times in found)


def _matched(job: Job, name: str, keys: pa.ChunkedArray) -> Iterator[tuple[str, pa.Array]]:
    """The texts and whole numbers that a lookup is matched on. This undoes `keys.key_bytes`."""
    rests: list[bytes] = keys.to_pylist()
    for column in job.spec.lookups[name].match:
        kind = job.decoder.values_schema.field(column).type
        if pa.types.is_string(kind) or pa.types.is_binary(kind):
            spans = [(4, 4 + int.from_bytes(rest[:4], "little")) for rest in rests]
        else:
            spans = [(0, max(kind.bit_width // 8, 1))] * len(rests)
        cells = [rest[start:end] for rest, (start, end) in zip(rests, spans, strict=True)]
        rests = [rest[end:] for rest, (_, end) in zip(rests, spans, strict=True)]
        if pa.types.is_string(kind):
            yield column, pa.array(cells, kind)
        elif pa.types.is_int64(kind):
            yield column, pa.array([int.from_bytes(cell, "little", signed=True) for cell in cells], kind)
