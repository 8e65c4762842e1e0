"""`query`."""

from typing import Annotated

import typer

from headrace import display
from headrace.cli import output
from headrace.cli.options import DEFAULT_SPEC, JsonOption, Kind, SpecOption, TargetOption, open_pipeline
from headrace.errors import QueryError

ROWS_SHOWN = 1_000


def query(
    sql: Annotated[str, typer.Argument(metavar="SQL", help="One GoogleSQL statement, with bare table names.")],
    spec_path: SpecOption = DEFAULT_SPEC,
    kind: TargetOption = Kind.local,
    as_json: JsonOption = False,
) -> None:
    """Run GoogleSQL in the warehouse."""
    result = open_pipeline(spec_path, kind).query(sql)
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
