"""Choosing the type of a field with plain values. The decoder has the last word on every choice."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace.decode import fields, spellings
from headrace.decode.columns import Reader
from headrace.files.inspection import ambiguity, sample
from headrace.files.inspection.ambiguity import Doubt, Marks, matching
from headrace.files.inspection.epochs import in_other_units
from headrace.producer.infer import naming
from headrace.spec import Column
from headrace.spec.columns import Type
from headrace.spec.formats import EPOCH_FORMATS, ISO_8601

MONEY_WORDS = {"amount", "balance", "cost", "fare", "fee", "price", "revenue", "salary", "sales", "tax", "tip", "total"}
CODE_WORDS = {"isbn", "phone", "postal", "postcode", "sku", "version", "zip", "zipcode"}
ID_WORDS = {"id", "ids", "cid", "sid", "uid", "guid", "uuid", "identifier", "clientid", "sessionid", "userid"}
TIME_WORDS = {"at", "created", "date", "datetime", "day", "epoch", "modified", "time", "timestamp", "ts", "updated"}
DURATION_WORDS = {"duration", "elapsed", "length"}
TEXT = Column(type="STRING")
HOLDS_JSON = (
    "it holds JSON inside a string. To read inside it, write {type: JSON, format: json_text}, "
    "or make it a RECORD with that format."
)
_SIXTEEN_DIGITS = r"(\d[.,' ]?){16}"


@dataclass(frozen=True)
class Habits:
    """What the whole sample shows of the program that wrote it."""

    #: It writes whole numbers without quotes, so digits in quotes are meant as text.
    bare_integers: bool
    decimal_commas: bool


@dataclass(frozen=True)
class Guess:
    column: Column
    #: Why values that look like more than text are left as STRING, and what the user can do. It follows "since".
    reason: str | None = None


def guess(field: str, tokens: pa.Array, nulls: tuple[str, ...], habits: Habits) -> Guess:
    """The first likely type that reads every value, or else STRING."""
    texts = _filled(tokens, nulls)
    if not len(texts):
        return Guess(TEXT)
    words = set(naming.words(field))
    quoted = _filled(sample.quoted(tokens), nulls)
    code = _is_code(quoted, words) or (len(quoted) > 0 and naming.is_tracing_id(field))
    numbers = () if code else _numbers(texts, quoted, words, habits)
    if mixed := _counts_and_texts(tokens, texts, nulls):
        return Guess(mixed)
    unsettled = None
    for kind, pattern, doubt in (*_bools(texts), *_times(texts, words), *numbers):
        formats = doubt.formats if doubt else [pattern]
        # Times in a second unit get a note of their own, and do not cost the column its type.
        tried = without(tokens, in_other_units(tokens, pattern)) if pattern in EPOCH_FORMATS else tokens
        fitting = [column for column in _columns(kind, formats) if reads(column, tried, nulls)]
        if len(fitting) == 1:
            if is_exact(fitting[0], texts):
                return Guess(fitting[0])
        elif doubt and (fitting or reads(Column(type=kind), tokens, nulls)):
            unsettled = unsettled or doubt
            if fitting:
                break
    if unsettled:
        fix = f"Give it its type, with {unsettled.settings}"
        return Guess(TEXT, f"{unsettled.value[:60]!r} is ambiguous: {unsettled.problem}. {fix}")
    return Guess(TEXT, None if code else _reason_for_text(texts))


def _counts_and_texts(tokens: pa.Array, texts: pa.Array, nulls: tuple[str, ...]) -> Column | None:
    """The column for times of which some are counted from 1970 and the rest are written out."""
    counts = matching(texts, r"\d{9,19}(\.\d+)?")
    if 0 < len(counts) < len(texts):
        for unit in set(ambiguity.number_formats(counts)) & EPOCH_FORMATS.keys():
            if reads(column := Column(type="TIMESTAMP", format=[unit, ISO_8601]), tokens, nulls):
                return column
    return None


def reads(column: Column, tokens: pa.Array, nulls: tuple[str, ...]) -> bool:
    """Whether the column reads every token. A few are tried first, since most wrong types fail at once."""
    return not any(len(unreadable(column, part, nulls)) for part in (tokens[:50], tokens))


def unreadable(column: Column, tokens: pa.Array, nulls: tuple[str, ...]) -> np.ndarray:
    """The places of the tokens that the column would reject."""
    problems = Reader(nulls, "UTC").column("", column, [tokens])[1]
    return np.unique(np.concatenate([np.zeros(0, np.int64), *(rows for rows, _ in problems)]))


def without(tokens: pa.Array, places: np.ndarray) -> pa.Array:
    return tokens.take(np.delete(np.arange(len(tokens)), places))


def _filled(tokens: pa.Array, nulls: tuple[str, ...]) -> pa.Array:
    texts = sample.texts(tokens)
    return texts.filter(~fields.present(pc.index_in(texts, pa.array(nulls, pa.string()))))


def _columns(kind: Type, formats: list[str] | list[str | None]) -> Iterator[Column]:
    for pattern in formats:
        try:
            yield Column(type=kind, format=pattern)
        except ValueError:
            continue


#: Each is a type, a format, and what leaves the format in doubt, if anything does.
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
    if _all(texts, r"\d{8,19}(\.\d+)?"):
        named = words & TIME_WORDS and "id" not in words
        for pattern in ambiguity.number_formats(texts) if named else []:
            yield "DATE" if pattern == "%Y%m%d" else "TIMESTAMP", pattern, None
    elif _all(texts, r"\d{4,5}"):
        # Counts of this size are common, so only a plain name will do: `orders_per_day` is no date.
        named = ("date" in words or words == {"day"}) and "id" not in words
        if named and (doubt := ambiguity.date_doubt(texts)) and doubt.formats == ambiguity.number_formats(texts):
            yield "DATE", "epoch_days", None
    elif _all(texts, r"(?i)\d\d:\d\d|\d\d?:\d\d(:\d\d([.,]\d+)?|(:\d\d)? ?[ap]\.?m\.?)"):
        if not words & DURATION_WORDS:
            yield "TIME", None, None
    elif not words & CODE_WORDS and _all(texts, r".*\d\d.*") and not _any(texts, r"^[-+]?\d+([.,]\d+)?$"):
        kind: Type = "TIMESTAMP" if _any(texts, r":|\dT\d|/Date\(") else "DATE"
        doubt = ambiguity.date_doubt(texts)
        if not doubt and _all(texts, r"\d\d?[-/]\d\d?[-/]\d{4}.*"):
            # Today's values may all be clear without a format, but tomorrow's will need it.
            formats = ambiguity.date_formats(texts.to_pylist())
            if len(formats) == 1:
                yield kind, formats[0], None
        yield kind, None, doubt


def _is_code(quoted: pa.Array, words: set[str]) -> bool:
    """Leading zeros, a plus, spaces between digits and a bare E belong to codes and telephone numbers.

    So does a point in an id, or one between a number and a time, as in the ids of Google Analytics.
    """
    is_amount = words & MONEY_WORDS and not words & ID_WORDS
    if _any(quoted, r"^\d+\.(\d\d|[1-9])" if words & ID_WORDS else r"^\d{5,10}\.1[3-9]\d{7,8}$") and not is_amount:
        return True
    return bool(len(quoted) and (words & CODE_WORDS or _any(quoted, r"^-?0\d|^\+\d{6}|^\d+[eE]\d|^[\d ]+ \d+$")))


def _numbers(texts: pa.Array, quoted: pa.Array, words: set[str], habits: Habits) -> _Candidates:
    marks = Marks(quoted)
    doubt = marks.doubt(False, habits.decimal_commas)
    style = marks.style if _any(quoted, ",|\\..*\\.") else None
    money = words & MONEY_WORDS or _any(texts, "[$€£¥₹]")
    if _all(texts, r"-?\d+") or ("id" in words and _all(texts, r"\d+(\.0)?")):
        if len(quoted) < len(texts) or not habits.bare_integers:
            yield "INT64", None, None
            if money or not len(quoted):
                yield "NUMERIC", None, None
        return
    point = "," if style == "decimal_comma" else r"\."
    if not money and style and not _any(texts, point):
        yield "INT64", style, doubt
    if (money or not _any(texts, rf"{point}\d{{3}}") or _any(texts, _SIXTEEN_DIGITS)) and not _any(texts, "[eE]"):
        yield "NUMERIC", style, doubt
    if not _any(texts, r"^-?\d{16}"):
        yield "FLOAT64", style, doubt
    yield "NUMERIC", style, doubt


def is_exact(column: Column, texts: pa.Array) -> bool:
    """Whether a column of numbers, which reads all the texts, keeps every digit of them."""
    if column.type not in ("NUMERIC", "FLOAT64"):
        return True
    risky = r"[.,]\d{10}|[eE]" if column.type == "NUMERIC" else _SIXTEEN_DIGITS
    suspects = texts.filter(pc.match_substring_regex(texts, risky)).unique().to_pylist()
    return all(_survives(text, column) for text in suspects)


def _survives(text: str, column: Column) -> bool:
    try:
        number = spellings.number(text, next(iter(column.formats), None))
    except spellings.Unreadable:  # A bare JSON number has a point, even in a column of decimal commas.
        number = spellings.number(text, "decimal_point")
    digits = len("".join(map(str, number.as_tuple().digits)).rstrip("0")) or 1
    if column.type == "NUMERIC":
        return not number or digits - number.adjusted() <= 10
    # A program prints a FLOAT64 with up to 17 digits, or with more in the scientific form.
    return (digits <= 17 or "e" in text.lower()) and Decimal(f"{float(number):.{digits - 1}e}") == number


def _reason_for_text(texts: pa.Array) -> str | None:
    if _all(texts, r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?") and _any(texts, _SIXTEEN_DIGITS):
        longest = texts[pc.index(pc.binary_length(texts), pc.max(pc.binary_length(texts))).as_py()].as_py()
        return (
            f"numbers such as {longest[:60]} have more digits than INT64 or FLOAT64 keeps. "
            "NUMERIC holds 29 digits and 9 decimals, and rounds any further decimals."
        )
    if _all(texts, r"[A-Za-z0-9+/]{2,12}={0,2}") and _any(texts, "=$"):
        return "it is base64. For Kafka Connect's decimal, write NUMERIC with format: base64_decimal and its scale."
    if _all(texts, r"-?\d+"):
        return "its digits are in quotes, and other whole numbers are not. If it is a number, make it INT64."
    if _all(texts, r"(?s)\{.*\}|\[.*\]") and all(fields.token(text.encode()) for text in texts.to_pylist()):
        return HOLDS_JSON
    return None
