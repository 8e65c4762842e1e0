"""Choosing the type of a field with plain values. The decoder has the last word on every choice."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from headrace.decode import fields
from headrace.decode.columns import Reader
from headrace.inspection import ambiguity as doubts
from headrace.inspection import sample
from headrace.inspection.ambiguity import Doubt, Marks, matching
from headrace.producer.infer import naming
from headrace.spec import Column
from headrace.spec.model import Type

MONEY_WORDS = {"amount", "balance", "cost", "fare", "fee", "price", "revenue", "salary", "sales", "tax", "tip", "total"}
CODE_WORDS = {"isbn", "phone", "postal", "postcode", "sku", "version", "zip", "zipcode"}
TIME_WORDS = {"at", "created", "date", "datetime", "day", "epoch", "modified", "time", "timestamp", "ts", "updated"}
TEXT = Column(type="STRING")


@dataclass(frozen=True)
class Habits:
    """What the whole sample shows of its writer."""

    #: Numbers are written bare, so digits in quotes are meant as text.
    bare_numbers: bool
    decimal_commas: bool


def guess(field: str, tokens: pa.Array, nulls: tuple[str, ...], habits: Habits) -> tuple[Column, Doubt | None]:
    """The first likely type that reads every value; else STRING, with the doubt that stood in the way, if any."""
    texts = _filled(tokens, nulls)
    if not len(texts):
        return TEXT, None
    words = set(naming.words(field))
    quoted = _filled(sample.quoted(tokens), nulls)
    unsettled = None
    for kind, pattern, doubt in (*_bools(texts), *_times(texts, words), *_numbers(texts, quoted, words, habits)):
        formats = doubt.formats if doubt else [pattern]
        fitting = [column for column in _columns(kind, formats) if reads(column, tokens, nulls)]
        if len(fitting) == 1:
            return fitting[0], None
        if doubt and (fitting or reads(Column(type=kind), tokens, nulls)):
            unsettled = unsettled or doubt
            if fitting:
                break
    return TEXT, unsettled


def reads(column: Column, tokens: pa.Array, nulls: tuple[str, ...]) -> bool:
    """A few values are tried first, since most wrong types fail at once."""
    reader = Reader(nulls, "UTC")
    return not any(len(rows) for part in (tokens[:50], tokens) for rows, _ in reader.column("", column, [part])[1])


def _filled(tokens: pa.Array, nulls: tuple[str, ...]) -> pa.Array:
    texts = sample.texts(tokens)
    return texts.filter(~fields.present(pc.index_in(texts, pa.array(nulls, pa.string()))))


def _columns(kind: Type, formats: list[str] | list[str | None]) -> Iterator[Column]:
    for pattern in formats:
        try:
            yield Column(type=kind, format=pattern)
        except ValueError:
            continue


_Candidates = Iterator[tuple[Type, str | None, Doubt | None]]


def _all(texts: pa.Array, pattern: str) -> bool:
    return len(matching(texts, pattern)) == len(texts)


def _any(texts: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())


def _bools(texts: pa.Array) -> _Candidates:
    if _all(texts, "(?i)true|false|yes|no|y|n"):
        seen = set(pc.utf8_lower(texts).unique().to_pylist())
        if seen <= {"true", "false"} or seen in ({"yes", "no"}, {"y", "n"}):
            yield "BOOL", None, None


def _times(texts: pa.Array, words: set[str]) -> _Candidates:
    if _all(texts, r"\d{8,16}(\.\d+)?"):
        named = words & TIME_WORDS and "id" not in words
        for pattern in doubts.number_formats(texts) if named else []:
            yield "DATE" if pattern == "%Y%m%d" else "TIMESTAMP", pattern, None
    elif not words & CODE_WORDS and _all(texts, r".*\d\d.*") and not _all(texts, r"[-+]?\d+([.,]\d+)?"):
        kind: Type = "TIMESTAMP" if _any(texts, r":|\dT\d") else "DATE"
        doubt = doubts.date_doubt(texts)
        if not doubt:
            # Today's values may all be clear without a format; tomorrow's will need it.
            formats = doubts.date_formats(texts.to_pylist()) if _all(texts, r"\d\d?[-/]\d\d?[-/]\d{4}.*") else []
            if len(formats) == 1:
                yield kind, formats[0], None
        yield kind, None, doubt


def _numbers(texts: pa.Array, quoted: pa.Array, words: set[str], habits: Habits) -> _Candidates:
    # Leading zeros, a plus, spaces between digits and a bare E belong to codes and telephone numbers.
    if len(quoted) and (words & CODE_WORDS or _any(quoted, r"^-?0\d|^\+\d{6}|^\d+[eE]\d|^[\d ]+ \d+$")):
        return
    marks = Marks(quoted)
    doubt = marks.doubt(False, habits.decimal_commas)
    style = marks.style if _any(quoted, ",|\\..*\\.") else None
    if _all(texts, r"-?\d+") or ("id" in words and _all(texts, r"\d+(\.0)?")):
        if len(quoted) < len(texts) or not habits.bare_numbers:
            yield "INT64", None, None
        if not len(quoted):
            yield "NUMERIC", None, None
        return
    point = "," if style == "decimal_comma" else r"\."
    money = words & MONEY_WORDS or _any(texts, "[$€£¥₹]")
    if not money and style and not _any(texts, point):
        yield "INT64", style, doubt
    # NUMERIC would round a tenth decimal, and FLOAT64 a sixteenth digit.
    exact = money or not _any(texts, rf"{point}\d{{3}}") or _any(texts, r"(\d[.,]?){16}")
    if exact and not _any(texts, rf"{point}\d{{10}}|[eE]"):
        yield "NUMERIC", style, doubt
    if not _any(texts, r"^-?\d{16}"):
        yield "FLOAT64", style, doubt
