"""Telling which of the values that `erase` was given have missed their person. Each is named by its place."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from headrace.decode.subjects import Subjects, spellings, value_hash
from headrace.plan.job import Job
from headrace.replay.erase.rows import staging, tables_of_rows
from headrace.schema import quoted


@dataclass(frozen=True)
class InTables:
    #: The hashes of the values that a row has exactly.
    exact: set[bytes]
    #: The hashes, trimmed and in lower case, of those that a row has in a letter case or spacing that was not given.
    other_case: set[bytes]


def in_tables(job: Job, values: Mapping[str, str], salt: bytes) -> InTables:
    """Ask this before anything is removed. The warehouse is told only hashes."""
    warehouse, column = job.tables.warehouse, str(job.spec.subject)
    holding = [name for name in tables_of_rows(job.tables) if column in (warehouse.schema(name) or pa.schema([])).names]
    if not holding:
        return InTables(set(), set())
    subjects = " UNION ALL ".join(
        f"SELECT CAST(_headrace_row.{quoted(column)} AS STRING) AS who FROM {warehouse.ref(name)} AS _headrace_row"
        for name in holding
    )
    exact, lowered = (
        f"SHA256(CONCAT(FROM_HEX('{salt.hex()}'), CAST({who} AS BYTES)))" for who in ("who", "LOWER(TRIM(who))")
    )
    given = {value_hash(salt, value.encode()): value_hash(salt, value.strip().lower().encode()) for value in values}
    with staging(job) as (_, staged):
        asked = staged("asked", pa.table({"digest": [*given.values()]}))
        found = warehouse.query(
            f"SELECT {exact} AS exact, digest FROM (SELECT DISTINCT who FROM ({subjects}) AS _rows) AS _subjects "
            f"JOIN {asked} AS _asked ON digest = {lowered}"
        ).to_pylist()
    return InTables(
        {row["exact"] for row in found if row["exact"] in given},
        {row["digest"] for row in found if row["exact"] not in given},
    )


def missed(values: Mapping[str, str], salt: bytes, tables: InTables, subjects: Subjects) -> tuple[list[str], list[str]]:
    """The places of the values that nothing held, and of those that stay in another letter case."""
    met, unmatched, other_case = tables.exact | subjects.met, [], []
    for value, place in values.items():
        if met.isdisjoint(value_hash(salt, spelling) for spelling in spellings(value)):
            unmatched.append(place)
        if value_hash(salt, value.strip().lower().encode()) in tables.other_case:
            other_case.append(place)
    return unmatched, other_case
