"""A first spec for a sample, as YAML that people can read and edit."""

import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa
import yaml

from headrace.decode import fields
from headrace.decode.columns import Reader
from headrace.decode.screening import screen
from headrace.errors import UsageError
from headrace.producer.infer import key_and_time as identity
from headrace.producer.infer import naming
from headrace.producer.infer.columns import Inferred, infer
from headrace.spec import Column

SAMPLE_EVENTS = 100_000
SAMPLE_BYTES = 50_000_000


@dataclass(frozen=True)
class Draft:
    text: str
    summary: str
    #: What was guessed and what could not be. The text opens with the same.
    notes: list[str]


def draft_spec(batches: Iterable[pa.Table], path: str) -> Draft:
    objects, notes = _sample(batches)
    found = infer(objects) if objects else Inferred()
    if not found.columns:
        raise UsageError(f"{path} has no events to learn from. Give a sample with a header and rows, or JSON objects.")
    name = naming.pipeline_name(path)
    values = Reader(found.nulls, "UTC").read(objects, found.columns)[0]
    key, key_note = _key(found, values, objects, name)
    time, time_note = _time(found, values)
    notes = [key_note, time_note, *found.notes, *notes]
    if any(re.fullmatch(r"-?\d+\.\d+", column.sources[0]) for column in found.columns.values() if column.sources):
        notes.append("The first row was taken as the header, but looks like data. If it is, add a header above it.")

    lines = [line for note in notes for line in textwrap.wrap(note, 118, initial_indent="# ", subsequent_indent="#   ")]
    lines.append(f"name: {_scalar(name)}")
    lines += [f"key: [{_scalar(key)}]"] if key else []
    lines += [f"time: {_scalar(time)}", "timezone: UTC"] if time else []
    lines += [f"nulls: [{', '.join(map(_scalar, found.nulls))}]"] if found.nulls else []
    lines += ["columns:", *_column_lines(found.columns, "  ")]
    return Draft("\n".join(lines) + "\n", f"{name}, {len(found.columns):,} columns from {len(objects):,} events", notes)


def _sample(batches: Iterable[pa.Table]) -> tuple[list[bytes], list[str]]:
    objects: list[bytes] = []
    notes: list[str] = []
    size = unreadable = 0
    for batch in batches:
        if len(objects) >= SAMPLE_EVENTS or size >= SAMPLE_BYTES:
            notes.append(f"Only the first {len(objects):,} events were read. `headrace check FILE` tries them all.")
            break
        found, unfit = screen(batch)
        unfit |= fields.pick(found, ["any"])[1]
        objects += [data for index, data in enumerate(found) if index not in unfit]
        size, unreadable = size + batch.nbytes, unreadable + len(unfit)
    if unreadable:
        notes.append(f"Rows that no spec can read: {unreadable:,}. `headrace check FILE` says why.")
    return objects, notes


def _key(found: Inferred, values: Mapping[str, pa.Array], objects: list[bytes], name: str) -> tuple[str | None, str]:
    events = len(set(objects))
    candidates = identity.unique_ids(found.columns, values, events)
    if key := identity.guess_key(candidates, name):
        return key, f"Guessed key: {key}. Of the events that share a key and a day, only one is kept."
    note = "No key guessed: only identical rows count as one event"
    if events < len(objects):
        note += f" (the sample has {len(objects) - events:,} such copies)"
    if candidates:
        note += f". If {candidates[0]} identifies an event, add `key: [{candidates[0]}]`"
    return None, f"{note}."


def _time(found: Inferred, values: Mapping[str, pa.Array]) -> tuple[str | None, str]:
    """A nested time gets a column of its own, since only a top-level one can choose the day."""
    guess = identity.guess_time(found.columns, values)
    if not guess:
        return None, "No time guessed: events are filed under the day they arrive, or under `load --date`."
    name, column = guess
    if name not in found.columns:
        name = naming.column_names([name], found.columns)[name]
        found.columns = {name: column} | found.columns
    return name, f"Guessed time: {name}. Days, and times with no offset, are in UTC until you change `timezone`."


def _column_lines(columns: Mapping[str, Column], indent: str) -> Iterator[str]:
    width = min(30, max(len(_scalar(name)) for name in columns) + 1)
    for name, column in columns.items():
        settings = [f"type: {column.type}"]
        settings += [f"from: {_scalar(source)}" for source in column.sources]
        settings += [f"format: {_scalar(column.format)}"] if column.format else []
        settings += ["repeated: true"] if column.repeated else []
        label = f"{_scalar(name)}:"
        if column.fields:
            yield indent + label
            yield from (f"{indent}  {setting}" for setting in (*settings, "fields:"))
            yield from _column_lines(column.fields, indent + "    ")
        else:
            yield f"{indent}{label:{width}} " + (f"{{{', '.join(settings)}}}" if settings[1:] else column.type)


def _scalar(text: str) -> str:
    if re.fullmatch(r"[A-Za-z_][\w./]*", text, re.ASCII) and yaml.safe_load(text) == text:
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=math.inf).strip()
