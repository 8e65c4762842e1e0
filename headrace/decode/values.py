"""Texts to typed values. Texts that a pattern proves safe are cast together; only the others are read one by one."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace.decode import clock, fixed_width, spellings, times
from headrace.decode.fields import blank, present
from headrace.decode.problems import Problems
from headrace.decode.spellings import Unreadable
from headrace.messages import TIMESTAMP
from headrace.schema import ARROW_TYPES
from headrace.spec import Column, formats, patterns
from headrace.spec.columns import TIME_TYPES
from headrace.spec.formats import EPOCH_FORMATS

LONGEST_NUMBER_OR_DATE = 400
#: Roughly how many times slower it is to read a text by itself than together with the others.
_ONE_BY_ONE_COST = 30

_NUMBERS: dict[str, tuple[str, Callable[..., Any]]] = {
    "INT64": (r"-?(\d{1,18}|[1-8]\d{18}|9[01]\d{17}|92[01]\d{16}|922[0-2]\d{15})", spellings.integer),
    "FLOAT64": (r"-?\d{1,30}(\.\d{1,40})?([eE][-+]?\d\d?)?", spellings.real),
    "NUMERIC": (r"-?\d{1,29}(\.\d{1,9})?", spellings.numeric),
}
AMBIGUOUS_BYTES = "ambiguous bytes, as the text has only hexadecimal digits; set format: hex, or format: base64"
_LONG_HEXADECIMAL = r"(?i)\s*(?:(?:0x|\\x)?[0-9a-f]{16,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\s*"
_DECIMALS_IN_MICROSECONDS = {"epoch_s": 6, "epoch_ms": 3, "epoch_us": 0}
_DAY = (
    r"([12]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
    r"|20([02468][048]|[13579][26])-02-29)"
)
_TIME = r"[T ]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{1,6})?)?"
_OFFSET = r"(Z|[-+](0\d|1[0-4])(:?[0-5]\d)?)"


def read_texts(texts: pa.Array, column: Column, timezone: str) -> tuple[pa.Array, Problems]:
    """The values, null where a text is null or has a problem."""
    kind = ARROW_TYPES[column.type]
    if isinstance(column.format, list):
        return _read_in_any_format(texts, column, timezone)
    if column.format == formats.BASE64_DECIMAL:
        spell = partial(spellings.base64_decimal, scale=column.scale or 0)
        digits, problems = one_by_one(texts, pa.nulls(len(texts), pa.string()), spell, longest=None)
        values, unreadable = read_texts(digits, column.model_copy(update={"format": None}), timezone)
        return values, problems + unreadable
    if column.type == "STRING":
        return texts, []
    if column.type in TIME_TYPES:
        return _read_times(texts, column.type, column.format, timezone)
    if column.type == "TIME":
        return _read_times_of_day(texts, column.format)
    if column.type == "BYTES":
        return _read_bytes(texts, column.format)
    if column.type == "BOOL":
        return one_by_one(texts, _cast(texts, "true|false", kind), spellings.boolean)
    return one_by_one(texts, _usual_numbers(texts, column), partial(_NUMBERS[column.type][1], style=column.format))


def _read_in_any_format(texts: pa.Array, column: Column, timezone: str) -> tuple[pa.Array, Problems]:
    """Each format is given the texts that have its shape. A text that two of them read differently is refused."""
    texts, values = pc.utf8_trim_whitespace(texts), pa.nulls(len(texts), ARROW_TYPES[column.type])
    failures: Problems = []
    disputed = np.zeros(len(texts), bool)
    for each in column.formats:
        shaped = matching(texts, formats.shape(each))
        found, problems = read_texts(shaped, column.model_copy(update={"format": each}), timezone)
        disputed |= pc.not_equal(values, found).fill_null(False).to_numpy(zero_copy_only=False)
        values, failures = pc.coalesce(values, found), failures + problems
    unread = present(texts) & ~present(values)
    failures = [(rows[unread[rows]], problem) for rows, problem in failures]
    failures.append((np.flatnonzero(unread), "not in any of its formats; add this one to the list under `format`"))
    failures.append((np.flatnonzero(disputed), "two of its formats read it differently; remove one"))
    return blank(values, disputed), [(rows, problem) for rows, problem in failures if len(rows)]


def _read_bytes(texts: pa.Array, spelling: str | None) -> tuple[pa.Array, Problems]:
    doubts: Problems = []
    if not spelling and (hexadecimal := present(matching(texts, _LONG_HEXADECIMAL))).any():
        # In base64 a run of A is a run of zero bytes, which Avro and Protobuf may well hold, and no id does.
        doubtful = hexadecimal & ~present(matching(texts, ".*A{8}.*"))
        texts = blank(texts, doubtful)
        doubts = [(np.flatnonzero(doubtful), AMBIGUOUS_BYTES)] if doubtful.any() else []
    read = spellings.from_hex if spelling == "hex" else spellings.from_base64
    values, problems = one_by_one(texts, pa.nulls(len(texts), pa.binary()), read, longest=None)
    return values, doubts + problems


def _usual_numbers(texts: pa.Array, column: Column) -> pa.Array:
    """The numbers that are spelled in one of the ways that whole feeds use. Each way is tried only if some are left."""
    pattern, kind = _NUMBERS[column.type][0], ARROW_TYPES[column.type]
    if column.format == "decimal_comma":
        texts = pc.replace_substring(pc.replace_substring(texts, "?", "!"), ".", "?")
        texts = pc.replace_substring(pc.replace_substring(texts, ",", "."), "?", ",")
    values = _cast(texts, pattern, kind)
    if column.type == "NUMERIC" and _many_are_left(texts, values):
        # Rounding half away from zero needs only the first decimal that is dropped.
        long = matching(texts, r"-?\d{1,18}\.\d{10,20}").cast(pa.decimal128(38, 10), safe=False)
        values = pc.coalesce(values, pc.round(long, 9, "half_towards_infinity").cast(kind))
    if _many_are_left(texts, values):
        # With no format, a single comma and no point could be either mark.
        grouped = rf"[1-9]\d{{0,2}}(,\d{{3}})+(\.\d+){'?' if column.format else ''}"
        money = matching(texts, rf"(-?\$|[-€£])?(\d+(\.\d+)?|{grouped})")
        plain = pc.utf8_ltrim(pc.replace_substring(pc.replace_substring(money, ",", ""), "-$", "-"), "$€£")
        values = pc.coalesce(values, _cast(plain, pattern, kind))
    return values


def _many_are_left(texts: pa.Array, values: pa.Array) -> bool:
    """Whether another pass over the whole array costs less than reading the unread texts one by one."""
    return values.null_count - texts.null_count > len(texts) // _ONE_BY_ONE_COST


def matching(texts: pa.Array, pattern: str) -> pa.Array:
    """The texts, with null for each that the pattern does not match whole."""
    safe = pc.match_substring_regex(texts, f"^(?:{pattern})$").fill_null(True).to_numpy(zero_copy_only=False)
    return blank(texts, ~safe)


def _cast(texts: pa.Array, pattern: str, kind: pa.DataType) -> pa.Array:
    return matching(texts, pattern).cast(kind)


def one_by_one(
    texts: pa.Array, values: pa.Array, read: Callable[[str], Any], longest: int | None = LONGEST_NUMBER_OR_DATE
) -> tuple[pa.Array, Problems]:
    """Fill in the values that are still null, reading each distinct text once."""
    if values.null_count == texts.null_count:
        return values, []
    unread = present(texts) & ~present(values)
    distinct = texts.filter(unread).dictionary_encode()
    results: list[Any] = []
    failures: dict[str, list[int]] = {}
    for index, text in enumerate(distinct.dictionary.to_pylist()):
        try:
            if longest and len(text) > longest:
                raise Unreadable("too long for its type")
            results.append(read(text.strip()))
        except Unreadable as problem:
            results.append(None)
            failures.setdefault(str(problem), []).append(index)
    rows, codes = np.flatnonzero(unread), distinct.indices.to_numpy()
    filled = pc.replace_with_mask(values, pa.array(unread), pa.array(results, values.type).take(codes))
    return filled, [(rows[np.isin(codes, failed)], problem) for problem, failed in failures.items()]


def _read_times(texts: pa.Array, kind: str, pattern: str | None, timezone: str) -> tuple[pa.Array, Problems]:
    if pattern and pattern in formats.COUNT_FORMATS:
        counts, absolute, problems = _read_epochs(texts, formats.LOCAL_FORMATS.get(pattern, pattern))
        absolute &= pattern in EPOCH_FORMATS
    else:
        counts, absolute, problems = _read_dates(texts, None if pattern == formats.ISO_8601 else pattern)
    valid = present(counts)
    values = counts.fill_null(0).to_numpy(zero_copy_only=False, writable=True)
    faults = {}
    if kind == "TIMESTAMP":
        local = valid & ~absolute
        values[local] = clock.instants(values[local], timezone)
    elif pattern in EPOCH_FORMATS:
        values[absolute] = clock.wall_times(values[absolute], timezone)
    elif kind == "DATETIME":
        faults["a DATETIME has no offset; make the column a TIMESTAMP"] = absolute
    if kind == "DATE":
        faults["a DATE has no time of day; make the column a TIMESTAMP"] = values % clock.DAY != 0
    faults[times.OUT_OF_RANGE] = (values < clock.EARLIEST) | (values > clock.LATEST)
    for problem, faulty in faults.items():
        if (faulty & valid).any():
            problems.append((np.flatnonzero(faulty & valid), problem))
            valid = valid & ~faulty
    stored = (values // clock.DAY).astype(np.int32) if kind == "DATE" else values
    return pa.array(stored, ARROW_TYPES[kind], mask=~valid), problems


def _read_epochs(texts: pa.Array, unit: str) -> tuple[pa.Array, np.ndarray, Problems]:
    """A count of days names a date, wherever it is read. Counts of the other units name instants."""
    each = EPOCH_FORMATS[unit]
    if each < 1:
        counts = pc.divide(_cast(texts, r"[1-8]?\d{1,18}", pa.int64()), round(1 / each))
    else:
        counts = pc.multiply(_cast(texts, rf"-?\d{{1,{19 - len(str(each))}}}", pa.int64()), each)
    if unit in _DECIMALS_IN_MICROSECONDS and _many_are_left(texts, counts):
        decimals = _DECIMALS_IN_MICROSECONDS[unit]
        cut = matching(texts, rf"\d{{1,{17 - decimals}}}\.\d{{1,20}}").cast(pa.decimal128(38, decimals), safe=False)
        counts = pc.coalesce(counts, cut.view(pa.decimal128(38, 0)).cast(pa.int64()))
    counts, problems = one_by_one(texts, counts, partial(times.epoch, unit=unit))
    return counts, np.full(len(texts), unit != "epoch_days"), problems


def _read_times_of_day(texts: pa.Array, pattern: str | None) -> tuple[pa.Array, Problems]:
    kind = ARROW_TYPES["TIME"]
    if pattern in EPOCH_FORMATS:
        counts, _, problems = _read_epochs(texts, pattern)
        outside = counts.fill_null(0).to_numpy() // clock.DAY != 0
        return blank(counts, outside).cast(kind), [*problems, (np.flatnonzero(outside), "not within one day")]
    values = pa.nulls(len(texts), kind)
    if not pattern:
        dated = pc.binary_join_element_wise("1970-01-01", texts, "T")
        values = _cast(dated, f"1970-01-01{_TIME}", pa.timestamp("us")).cast(kind)
    return one_by_one(texts, values, partial(times.time_of_day, pattern=pattern))


def _read_dates(texts: pa.Array, pattern: str | None) -> tuple[pa.Array, np.ndarray, Problems]:
    """Microseconds since 1970, and which of them count from UTC rather than from an unnamed wall clock."""
    if pattern:
        counts = fixed_width.read(texts, pattern)
        absolute = present(counts) & ("z" in patterns.directives(pattern))
    else:
        usual = texts
        if (as_bigquery_exports := pc.ends_with(texts, " UTC")).true_count:
            usual = pc.if_else(as_bigquery_exports, pc.binary_replace_slice(texts, -4, 2**31, "Z"), texts)
        if (pc.max(pc.binary_length(usual)).as_py() or 0) > len("2000-01-01T00:00:00.000000Z"):
            usual = pc.replace_substring_regex(usual, r"(:\d\d\.\d{6})\d+", r"\1")
        counts = _cast(usual, _DAY + _TIME + _OFFSET, TIMESTAMP).cast(pa.int64())
        absolute = present(counts)
        if counts.null_count > texts.null_count:
            walls = _cast(blank(usual, absolute), f"{_DAY}({_TIME})?", pa.timestamp("us"))
            counts = pc.coalesce(counts, walls.cast(pa.int64()))

    def read(text: str) -> int:
        """Twice the count, plus one if it is from UTC, so that one array carries both facts."""
        moment = times.moment(text, pattern)
        offset = (moment.utcoffset() or timedelta()) // clock.MICROSECOND
        return (clock.microseconds(moment) - offset) * 2 + (moment.tzinfo is not None)

    packed, problems = one_by_one(texts, pc.add(pc.multiply(counts, 2), absolute.astype(np.int64)), read)
    return pc.shift_right(packed, 1), packed.fill_null(0).to_numpy() & 1 == 1, problems
