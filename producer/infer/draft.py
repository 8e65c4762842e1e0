"""A first spec for a sample or a schema, as YAML that people can read and edit."""

import json
import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa
import yaml

from headrace import files
from headrace.errors import UsageError
from headrace.files.declared import UNTYPED
from headrace.producer.infer import naming, scalars
from headrace.producer.infer.bodies import SCHEMA_ID
from headrace.producer.infer.bounds import checks_for
from headrace.producer.infer.columns import NULLS, Inferred, infer
from headrace.producer.infer.key_and_time import Guesser
from headrace.producer.infer.sampling import Sample, take_sample
from headrace.producer.infer.schema_file import SchemaFile
from headrace.spec import Column, parse_spec


@dataclass(frozen=True)
class Draft:
    text: str
    summary: str
    #: What was guessed and what could not be. The text opens with the same.
    notes: list[str]


def draft_spec(
    sources: Iterable[files.Source], path: str, header_row: int | None = None, message: Mapping[str, str] = {}
) -> Draft:
    """`path` is the file or folder that the user named, and `header_row` is what they said of its header.

    `message` has the keys of that section which reading the sources brings to light.
    """
    sample = take_sample(sources)
    found = infer(sample) if sample.objects else Inferred()
    if not found.columns:
        raise UsageError(f"{path} has no events to learn from. Give a sample with a header and rows, or JSON objects.")
    header_notes = _judge_header(sample, found, path) if header_row is None else []
    name = naming.pipeline_name(path)
    return _draft(
        name, found, sample, [*header_notes, *_sample_notes(sample)], f"{len(sample.objects):,} events", dict(message)
    )


def draft_from_schema(
    schema: SchemaFile, path: str, sources: Iterable[files.Source] | None, seen: Mapping[str, str] = {}
) -> Draft:
    """`path` leads from the spec to the schema's file. A sample helps only to guess the key and the time."""
    sample = Sample() if sources is None else take_sample(sources)
    message = {"format": "", "schema": path} | schema.message if schema.message else {}
    message |= seen
    if schema_id := message.pop(SCHEMA_ID, None):
        message["schema"] = f"{{{schema_id}: {_scalar(path)}}}"
    return _draft(naming.pipeline_name(path), schema.found, sample, list(_sample_notes(sample)), path, message)


def _draft(name: str, found: Inferred, sample: Sample, notes: list[str], origin: str, message: dict[str, str]) -> Draft:
    guesser = Guesser(sample, found)
    copies = guesser.copies(name)
    time = _top_level(found, *guess) if (guess := guesser.time()) else None
    notes = [*guesser.notes, *found.notes, *notes]

    lines = [f"name: {_scalar(name)}"]
    if message:
        settings = (
            f"  {setting}: {value if setting == 'split' or value.startswith('{') else _scalar(value)}"
            for setting, value in message.items()
        )
        lines += ["message:", *settings]
    lines += [f"key: [{', '.join(map(_scalar, copies.key))}]"] if copies.key else []
    lines += ["unique: per_day"] if copies.per_day else []
    lines += [f"keep: {{latest: {_scalar(copies.latest)}}}"] if copies.latest else []
    lines += [f"time: {_scalar(time)}", "timezone: UTC"] if time else []
    lines += [f"nulls: [{', '.join(map(_scalar, found.nulls))}]"] if found.nulls else []
    lines += [f"ignore: [{', '.join(found.ignored)}]"] if found.ignored else []
    columns = ["columns:", *_column_lines(found.columns, "  ")]
    checks, widened = checks_for(
        parse_spec("\n".join(lines + columns), label=f"the spec inferred from {origin}"), sample
    )
    notes = widened + notes
    lines += [f"checks: {{{', '.join(f'{check}: {bound:.15g}' for check, bound in checks.items())}}}", *columns]
    lines = [line for note in notes for line in _comment(note)] + lines
    summary = f"{name}, {len(found.columns):,} columns from {origin}"
    return Draft("\n".join(lines) + "\n", summary, notes)


def _judge_header(sample: Sample, found: Inferred, path: str) -> list[str]:
    """Refuse a table whose columns of numbers and times are all named by such a value. Years get only a note."""
    header = {field.name for field in sample.declared if field.type == UNTYPED} - set(NULLS)
    columns = {source: column for name, column in found.columns.items() for source in column.sources or [name]}
    typed = {
        name: column for name, column in columns.items() if name in header and column.type not in ("STRING", "BOOL")
    }
    values = [name for name, column in typed.items() if scalars.reads(column, pa.array([json.dumps(name)]), ())]
    # A value that the first row has twice was numbered, as in `7_2`.
    if not values or any(re.sub(r"_\d+$", "", name) not in values for name in typed.keys() - values):
        return []
    if all(re.fullmatch(r"(19|20)\d\d", name) for name in values):
        return ["The first row was taken as a header of years. If it is data, run init again with --header-row 0."]
    raise UsageError(
        f"The first row of {path} looks like data, not like a header: it has {', '.join(map(repr, values[:5]))}. "
        "If the table has no header, pass --header-row 0. Otherwise give the header's line, as in --header-row 1."
    )


def _top_level(found: Inferred, path: str, column: Column) -> str:
    """The name of the time's column. A nested time gets a new one, since only a top-level column can choose the day."""
    if path in found.columns:
        return path
    name = naming.column_names([path], found.columns)[path]
    found.columns = {name: column} | found.columns
    return name


def _sample_notes(sample: Sample) -> Iterator[str]:
    if sample.partial:
        yield f"Only the first {len(sample.objects):,} events were read. `headrace check FILE` tries them all."
    if sample.unreadable:
        yield f"Rows that no spec can read: {sample.unreadable:,}. `headrace check FILE` says why."


def _comment(note: str) -> list[str]:
    """A note may quote the sample, and YAML refuses control characters even in a comment."""
    printable = "".join(letter if letter.isprintable() else " " for letter in note)
    return textwrap.wrap(printable, 118, initial_indent="# ", subsequent_indent="#   ")


def _column_lines(columns: Mapping[str, Column], indent: str) -> Iterator[str]:
    width = min(30, max(len(_scalar(name)) for name in columns) + 1)
    for name, column in columns.items():
        settings = [f"type: {column.type}"]
        settings += [f"from: {_scalar(source)}" for source in column.sources]
        written = ", ".join(map(_scalar, column.formats))
        settings += [f"format: [{written}]" if column.formats[1:] else f"format: {written}"] if written else []
        settings += [f"scale: {column.scale}"] if column.scale is not None else []
        settings += ["required: true"] if column.required else []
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
