"""Reading a spec's lookups, from files or warehouse tables, into tables that the decoder joins on."""

import json
from collections.abc import Collection, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from headrace import display, files, limits, schema
from headrace.decode.columns import Reader
from headrace.decode.keys import key_bytes
from headrace.decode.problems import grouped
from headrace.decode.screening import screen
from headrace.errors import UsageError
from headrace.services.warehouse import Warehouse
from headrace.spec import Column, Lookup, Spec, Take


def read_lookups(spec: Spec, warehouse: Warehouse | None, datasets: Collection[str] = ()) -> dict[str, pa.Table]:
    """For each lookup: the bytes to match on, in order, then the columns to take.

    `datasets` are the names that the warehouse's own dataset goes by.
    """
    tables = {}
    for name, lookup in spec.lookups.items():
        dataset, _, table = (lookup.table or "").rpartition(".")
        if dataset.lower() in datasets:
            lookup = lookup.model_copy(update={"table": table})
        try:
            tables[name] = _read(spec, lookup, warehouse)
        except UsageError as error:
            raise UsageError(f"lookups.{name}: {error}") from error
    return tables


def _read(spec: Spec, lookup: Lookup, warehouse: Warehouse | None) -> pa.Table:
    types: dict[str, str] = {}
    if lookup.file:
        objects = _from_file(spec, lookup.file, lookup.sheet)
    elif warehouse:
        objects, types = _from_table(lookup, warehouse)
    else:
        raise UsageError("a table can be read only while the services are up.")
    _require_fields(lookup, objects)

    # A value is read as the column that it matches, so that 7, "7" and "7.0" are one INT64.
    matches = {
        f"{source} (to match {name})": _matching(source, spec.columns[name], bool(lookup.file))
        for name, source in lookup.match.items()
    }
    takes = {name: _taking(take, types.get(take.source.lower())) for name, take in lookup.take.items()}
    values, problems = Reader(tuple(spec.nulls), spec.timezone).read(objects, matches | takes)
    for rows, problem in problems:
        if len(rows):
            raise UsageError(f"row {rows[0] + 1} of {lookup.file or lookup.table}: {problem}. Mend that row.")

    fields = [pa.field("_match", pa.binary()), *(schema.field(*take) for take in takes.items())]
    table = pa.table(
        [key_bytes([values[name] for name in matches]), *(values[name] for name in takes)], pa.schema(fields)
    )
    _refuse_repeats(table["_match"], [values[name] for name in matches], {*lookup.match} & {*spec.unstored})
    return table.filter(table["_match"].is_valid()).sort_by("_match").combine_chunks()


def _matching(source: str, column: Column, from_file: bool) -> Column:
    """A file spells bytes as the events do. A table's own bytes come here in base64."""
    spelling = (column.format if from_file else "base64") if column.type == "BYTES" else None
    return Column.model_validate({"type": column.type, "from": source, "format": spelling})


def _taking(take: Take, type_in_table: str | None) -> Column:
    kind = take.type or type_in_table or "STRING"
    spelling = take.format or ("base64" if kind == type_in_table == "BYTES" else None)
    return Column.model_validate({"type": kind, "from": take.source, "format": spelling, "scale": take.scale})


def _too_many() -> UsageError:
    return UsageError(f"over the limit of {limits.LOOKUP_ROWS:,} rows. Join a table of this size in a report.")


def _from_file(spec: Spec, path: str, sheet: str | None) -> list[bytes]:
    objects: list[bytes] = []
    with files.open_file(path if path.startswith("gs://") else str(spec.folder / path)) as stream:
        for batch in files.read(stream, path, files.ReadOptions(sheet=sheet)):
            found, unfit = screen(batch)
            for _, problem in grouped(unfit):
                raise UsageError(f"{path}: {problem}. Mend that row.")
            objects += found
            if len(objects) > limits.LOOKUP_ROWS:
                raise _too_many()
    return objects


def _from_table(lookup: Lookup, warehouse: Warehouse) -> tuple[list[bytes], dict[str, str]]:
    names = {name.lower() for name in _sources(lookup)}
    # Without the alias, a column that has its table's name would stand for the whole row.
    columns = ", ".join(f"_headrace_row.{schema.quoted(name)}" for name in sorted(names))
    table = warehouse.query(f"SELECT {columns} FROM `{lookup.table}` AS _headrace_row LIMIT {limits.LOOKUP_ROWS + 1}")
    if len(table) > limits.LOOKUP_ROWS:
        raise _too_many()
    nested = {field.name for field in table.schema if pa.types.is_nested(field.type)}
    types = {field.name.lower(): "JSON" if field.name in nested else schema.type_name(field) for field in table.schema}
    return [display.dumps(row).encode() for row in display.records(table)], types


def _sources(lookup: Lookup) -> Iterator[str]:
    yield from lookup.match.values()
    yield from (take.source for take in lookup.take.values())


def _require_fields(lookup: Lookup, objects: list[bytes]) -> None:
    if not objects:
        raise UsageError(f"{lookup.file or lookup.table} has no rows, so nothing would match. Fill it first.")
    wanted = {source.casefold(): source for source in _sources(lookup)}
    known: dict[str, None] = {}
    for row, data in enumerate(objects, 1):
        try:
            known |= dict.fromkeys(json.loads(data).keys())
        except (ValueError, AttributeError):
            raise UsageError(f"row {row} of {lookup.file} is not a JSON object. Mend that row.") from None
        folded = {name.casefold() for name in known}
        wanted = {name: source for name, source in wanted.items() if not {name, name.partition(".")[0]} & folded}
        if not wanted:
            return
    raise UsageError(f"{lookup.file} has no column {next(iter(wanted.values()))!r}; it has {', '.join(known)}.")


def _refuse_repeats(matches: pa.ChunkedArray, values: list[pa.Array], unstored: set[str]) -> None:
    counts = matches.drop_null().value_counts()
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    if len(repeated):
        row = pc.index(matches, repeated[0]).as_py()
        shown = ", ".join(display.cell(column[row].as_py()) for column in values)
        raise UsageError(
            f"two rows match {f'as row {row + 1} does' if unstored else shown}. Remove one, or match on more columns."
        )
