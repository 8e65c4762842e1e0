"""`query` and `tables`."""

from pathlib import Path
from typing import Annotated

import typer

from headrace import display
from headrace.cli import output
from headrace.cli.options import DEFAULT_SPEC, EnvOption, JsonOption, Kind, SpecOption, TargetOption, open_pipeline
from headrace.errors import QueryError

ROWS_SHOWN = 1_000


def query(
    sql: Annotated[str, typer.Argument(metavar="SQL", help="One GoogleSQL statement, with bare table names.")],
    path: Annotated[
        Path | None,
        typer.Option("--output", metavar="FILE", help="Write every row to a .csv, .jsonl or .parquet file."),
    ] = None,
    spec_path: SpecOption = DEFAULT_SPEC,
    kind: TargetOption = Kind.local,
    environment: EnvOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run GoogleSQL in the warehouse."""
    pipeline = open_pipeline(spec_path, kind, environment)
    if path:
        written = pipeline.query(sql, output=path)
        if as_json:
            output.print_json(vars(written))
        else:
            output.say(f"Wrote {written.rows:,} rows to {path}.")
        return
    result = pipeline.query(sql)
    try:
        if as_json:
            output.print_json_list(
                display.records(result.slice(start, ROWS_SHOWN)) for start in range(0, len(result), ROWS_SHOWN)
            )
        elif result.column_names:
            output.print_table(
                result.column_names, (list(row.values()) for row in display.records(result[:ROWS_SHOWN]))
            )
            if len(result) > ROWS_SHOWN:
                output.note(f"These are the first {ROWS_SHOWN:,} of {len(result):,} rows; --json prints them all.")
    except OverflowError as error:
        raise QueryError("The query failed: a date in its result is outside the years 1 to 9999.") from error


def tables(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Show this one's columns and types.")] = None,
    spec_path: SpecOption = DEFAULT_SPEC,
    kind: TargetOption = Kind.local,
    environment: EnvOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the tables and views, with their columns."""
    found = open_pipeline(spec_path, kind, environment).tables(name)
    if as_json:
        output.print_json(list(map(vars, found)))
    elif name:
        output.print_table(["column", "type"], found[0].columns.items())
    else:
        output.print_table(["table", "columns"], [(each.name, ", ".join(each.columns)) for each in found])
