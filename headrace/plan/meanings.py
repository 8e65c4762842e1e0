"""The meanings that have changed between releases, and which of them a spec depends on.

A plan's fingerprint holds the numbers of its meanings, so a day that was built under an older one is pending. A
spelling that is merely accepted now needs no number, since no stored row came from it.
"""

import re
from collections.abc import Iterable, Iterator
from enum import IntEnum

from headrace.decode import paths, placeholders, sameness
from headrace.decode.sameness import inputs_of
from headrace.plan import queries
from headrace.spec import Column, Spec, patterns
from headrace.spec.columns import TIME_TYPES, as_sent
from headrace.sql import review
from headrace.sql.corrected import corrected_uses

_FALLS_BACK = re.compile(r"\b(COALESCE|IFNULL|IF|CASE)\b", re.IGNORECASE)


class Meaning(IntEnum):
    """Numbers are stored, so a new meaning takes the next one. The words are for messages, and may change."""

    words: str

    def __new__(cls, number: int, words: str) -> "Meaning":
        member = int.__new__(cls, number)
        member._value_, member.words = number, words
        return member

    ZONE_NAME = 1, "%Z in a format sets the time's zone"
    BRACKETS = 2, "brackets in `from` choose an element or a field"
    BLANK_JSON = 3, "a blank text in a JSON column does not fall back to the next name"
    SQL = 4, "some of the SQL in its expr gives another answer, which is GoogleSQL's"
    TIME_SPELLINGS = 5, "more spellings of the times in its expr are read"
    ACROSS_DAYS = 6, "a key names one event on any days"
    REPEATS = 7, "identical records of one file or message are events of their own"
    HEXADECIMAL = 8, "a long hexadecimal text in a BYTES column is not read as base64"
    UNAVAILABLE = 9, "Debezium's placeholder gives way to the last real value in the view of `current`"
    UNION_BRANCH = 10, "an Avro union of several records has @type"
    UNPACKED_ANY = 11, "a Protobuf Any of a known type has its fields and @type"
    ENUM_NUMBERS = 12, "a list or a map may hold a number that its proto2 enum lacks"


#: The last meaning that version 0.2 had.
LAST_OF_VERSION_2 = Meaning.TIME_SPELLINGS
#: The tables show which days these change, so the other days of an earlier release stay published.
OF_COPIES = {Meaning.ACROSS_DAYS, Meaning.REPEATS}


def of_column(column: Column) -> set[Meaning]:
    """Those that can change this column's value, or that of a field in it."""
    found = {meaning for field in column.fields.values() for meaning in of_column(field)}
    if any(patterns.directives(pattern) & set("Zz") == {"Z"} for pattern in column.formats):
        found.add(Meaning.ZONE_NAME)
    if any(map(paths.has_brackets, column.sources)):
        found.add(Meaning.BRACKETS)
    if column.type == "JSON" and len(column.sources) > 1:
        found.add(Meaning.BLANK_JSON)
    return found


def _guessed_base64(column: Column) -> bool:
    """Such a row is now rejected. No other key or day changes, so the rest can stay as they are."""
    return (column.type == "BYTES" and not column.format) or any(map(_guessed_base64, column.fields.values()))


def of_plan(spec: Spec, its_sql: review.Review) -> set[Meaning]:
    """Those that can change any of the spec's rows or reports. A lookup's values are fingerprinted as they are read."""
    found = {meaning for column in spec.columns.values() for meaning in of_column(column)}
    if any(map(_guessed_base64, as_sent(spec.columns).values())):
        found.add(Meaning.HEXADECIMAL)
    read = queries.views_read(spec, [*spec.report_queries.values(), *spec.checks.sql.values()])
    if (spec.current and f"{spec.name}_current" in read) or placeholders.changes_compete(spec):
        found.add(Meaning.UNAVAILABLE)
    if corrected_uses(its_sql):
        found.add(Meaning.SQL)
    if sameness.spans_days(spec):
        found.add(Meaning.ACROSS_DAYS)
    if spec.keeps_repeats:
        found.add(Meaning.REPEATS)
    return found


def of_identity(spec: Spec, names: Iterable[str]) -> Iterator[tuple[str, Meaning]]:
    """Those that can change an event's key or day, which these columns decide. Each comes with its column."""
    for name in names:
        yield from ((name, meaning) for meaning in sorted(of_column(spec.columns[name])))
        if corrected_uses(review.of_columns(spec, [name])):
            yield name, Meaning.SQL
    # A time that was unreadable let an `expr` fall back to another, and the message was filed under that one's day.
    inputs = [spec.columns[name] for name in inputs_of(spec, spec.time)] if spec.time else []
    falls_back = any(_FALLS_BACK.search(column.expr or "") for column in inputs)
    if falls_back and any(column.type in TIME_TYPES and not column.expr for column in inputs):
        yield str(spec.time), Meaning.TIME_SPELLINGS
