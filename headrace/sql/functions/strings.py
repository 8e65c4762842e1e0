"""Functions of STRING and BYTES. Most Python functions here serve both."""

import base64
import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import Any, AnyStr

from headrace import limits
from headrace.sql.functions.table import F, call, define, python, strict, unless
from headrace.sql.values import BOOL, STRING, Value, text

#: Unicode's white space. DuckDB's own `trim` knows only spaces.
WHITE_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_WORD_BREAKS = WHITE_SPACE + '[](){}/|\\<>!?@"^#$&~_,.:;*%+-'
_SOUNDS = {
    letter: str(code) for code, group in enumerate(("bfpv", "cgjkqsxz", "dt", "l", "mn", "r"), 1) for letter in group
}


def _both(*signatures: str, growth: str | None = None) -> Callable[[F], F]:
    """In these signatures, S is STRING throughout or BYTES throughout."""
    both = (re.sub(r"\bS\b", kind, signature) for signature in signatures for kind in ("STRING", "BYTES"))
    return python(*both, growth=growth)


def too_long(name: str, size: str, value: str) -> str:
    return unless(f"{size} > {limits.SQL_TEXT_BYTES}", f"the result of {name} is over the limit of 10 MB.", value)


def _check_size(name: str, size: int, limit: int = limits.SQL_PADDED_BYTES) -> None:
    if size < 0:
        raise ValueError(f"{name} cannot take a negative length.")
    if size > limit:
        raise ValueError(f"the result of {name} is over the limit of {limit // 10**6} MB.")


def _size(value: str | bytes) -> int:
    return len(value.encode() if isinstance(value, str) else value)


def _joined(*parts: Value) -> str:
    return f"({' || '.join(part.sql for part in parts)})"


define("LENGTH|CHAR_LENGTH|CHARACTER_LENGTH(STRING) INT64", "length($0)")
define("BYTE_LENGTH|OCTET_LENGTH(STRING) INT64", "strlen($0)")
define("LENGTH|BYTE_LENGTH|OCTET_LENGTH(BYTES) INT64", "octet_length($0)")
for _kind in ("STRING", "BYTES"):
    define(f"CONCAT({_kind}...) {_kind}", _joined)
    define(f"||({_kind}, {_kind}) {_kind}", _joined)
define("STARTS_WITH(STRING, STRING) BOOL", "starts_with($0, $1)")
define("ENDS_WITH(STRING, STRING) BOOL", "ends_with($0, $1)")
define("STARTS_WITH(BYTES, BYTES) BOOL", "starts_with(hex($0), hex($1))")
define("ENDS_WITH(BYTES, BYTES) BOOL", "ends_with(hex($0), hex($1))")
define("STRPOS(STRING, STRING) INT64", "strpos($0, $1)")
for _name in ("TRIM", "LTRIM", "RTRIM"):
    define(f"{_name}(STRING) STRING", f"{_name}($0, {text(WHITE_SPACE)})")
    define(f"{_name}(STRING, STRING) STRING", f"{_name}($0, $1)")
_MATCHES = "CAST((strlen($0) - strlen(replace($0, $1, ''))) // greatest(strlen($1), 1) AS DOUBLE)"
_ADDED = f"CASE WHEN strlen($2) > strlen($1) THEN {_MATCHES} * (strlen($2) - strlen($1)) ELSE 0 END"
define(
    "REPLACE(STRING, STRING, STRING) STRING",
    too_long("REPLACE", f"strlen($0) + {_ADDED}", "replace($0, $1, $2)"),
    _ADDED,
)
define("SPLIT(STRING) ARRAY<STRING>", "string_split($0, ',')")
define(
    "SPLIT(STRING, STRING) ARRAY<STRING>", strict(["$1"], "CASE WHEN $0 = '' THEN [''] ELSE string_split($0, $1) END")
)
_START = "CASE WHEN $1 < 0 THEN greatest(length($0) + $1 + 1, 1) ELSE least(greatest($1, 1), 2147483647) END"
define("SUBSTR|SUBSTRING(STRING, INT64) STRING", strict(["$1"], f"substring($0, {_START})"))
define(
    "SUBSTR|SUBSTRING(STRING, INT64, INT64) STRING",
    strict(
        ["$0", "$1", "$2"],
        unless("$2 < 0", "SUBSTR cannot take a negative length.", f"substring($0, {_START}, least($2, 2147483647))"),
    ),
)
for _name in ("LEFT", "RIGHT"):
    _taken = unless("$1 < 0", f"{_name} cannot take a negative length.", f"{_name}($0, least($1, 2147483647))")
    define(f"{_name}(STRING, INT64) STRING", strict(["$0", "$1"], _taken))
define("TO_HEX(BYTES) STRING", "lower(hex($0))")
define("TO_BASE64(BYTES) STRING", "to_base64($0)")
define("GENERATE_UUID() STRING", "CAST(uuid() AS VARCHAR)")


@python("UPPER(BYTES) BYTES")
def upper(value: AnyStr) -> AnyStr:
    return value.upper()


@python("LOWER(BYTES) BYTES")
def lower(value: AnyStr) -> AnyStr:
    return value.lower()


# DuckDB maps one letter to one letter, which is right only for ASCII: the capital of ß is SS.
for _function in (upper, lower):
    _name = _function.__name__.upper()
    _sql = f"CASE WHEN strlen($0) = length($0) THEN {_name}($0) ELSE {call(_function, STRING, '$0')} END"
    define(f"{_name}(STRING) STRING", _sql)


@python("LIKE(BYTES, BYTES) BOOL")
def like(value: AnyStr, pattern: AnyStr) -> bool:
    """Each piece between two % is taken at its first match, so that no pattern backtracks."""
    first, *pieces = _like_pieces(pattern if isinstance(pattern, str) else pattern.decode("latin-1"))
    subject = value if isinstance(value, str) else value.decode("latin-1")
    found = first.match(subject)
    for piece in pieces:
        found = found and piece.search(subject, found.end())
    return bool(found)


@lru_cache(maxsize=64)
def _like_pieces(pattern: str) -> list[re.Pattern[str]]:
    pieces = [""]
    for token in re.findall(r"\\?.", pattern, re.DOTALL):
        if token == "\\":
            raise ValueError("a LIKE pattern cannot end with a backslash.")
        if token == "%":
            pieces.append("")
        else:
            pieces[-1] += "." if token == "_" else re.escape(token[-1])
    pieces[-1] += r"\Z"
    return [re.compile(piece, re.DOTALL) for piece in pieces]


def _like(value: Value, pattern: Value) -> str:
    """DuckDB's LIKE has no escapes, and backtracks without bound over a pattern that has both _ and many %."""
    fixed = pattern.literal
    if fixed is not None and "\\" not in fixed and ("_" not in fixed or fixed.count("%") <= 1):
        return f"({value.sql} LIKE {pattern.sql})"
    return call(like, BOOL, value.sql, pattern.sql)


define("LIKE(STRING, STRING) BOOL", _like)


@python("SUBSTR|SUBSTRING(BYTES, INT64, INT64?) BYTES")
def substr(value: bytes, position: int, length: int = 2**63) -> bytes:
    _check_size("SUBSTR", min(length, 0))
    return value[position - 1 if position > 0 else position :][:length]


@python("LEFT(BYTES, INT64) BYTES")
def left(value: bytes, length: int) -> bytes:
    return substr(value, 1, length)


@python("RIGHT(BYTES, INT64) BYTES")
def right(value: bytes, length: int) -> bytes:
    return substr(value, -length, length)


@python("TRIM(BYTES, BYTES) BYTES")
def trim(value: bytes, unwanted: bytes) -> bytes:
    return value.strip(unwanted)


@python("LTRIM(BYTES, BYTES) BYTES")
def ltrim(value: bytes, unwanted: bytes) -> bytes:
    return value.lstrip(unwanted)


@python("RTRIM(BYTES, BYTES) BYTES")
def rtrim(value: bytes, unwanted: bytes) -> bytes:
    return value.rstrip(unwanted)


@python("REPLACE(BYTES, BYTES, BYTES) BYTES", growth="CAST(octet_length($0) AS DOUBLE) * octet_length($2)")
def replace(value: bytes, old: bytes, new: bytes) -> bytes:
    if not old:
        return value
    _check_size("REPLACE", len(value) + value.count(old) * (len(new) - len(old)), limits.SQL_TEXT_BYTES)
    return value.replace(old, new)


@python("SPLIT(BYTES, BYTES) ARRAY<BYTES>")
def split(value: bytes, delimiter: bytes) -> list[bytes]:
    return value.split(delimiter) if delimiter else [bytes([byte]) for byte in value] or [b""]


@_both("REVERSE(S) S")
def reverse(value: AnyStr) -> AnyStr:
    return value[::-1]


@_both("REPEAT(S, INT64) S", growth="CAST($1 AS DOUBLE) * strlen(CAST($0 AS VARCHAR))")
def repeat(value: AnyStr, times: int) -> AnyStr:
    _check_size("REPEAT", times if times < 0 else times * _size(value))
    return value * times if value else value


def _padding(name: str, value: Any, length: int, pattern: Any) -> Any:
    _check_size(name, length)
    if pattern is None:
        pattern = " " if isinstance(value, str) else b" "
    if not pattern:
        raise ValueError(f"{name} cannot pad with an empty pattern.")
    missing = max(length - len(value), 0)
    padding = (pattern * (missing // len(pattern) + 1))[:missing]
    _check_size(name, _size(padding) + _size(value[:length]))
    return padding


@_both("LPAD(S, INT64, S?) S", growth="$1")
def lpad(value: AnyStr, length: int, pattern: AnyStr | None = None) -> AnyStr:
    return _padding("LPAD", value, length, pattern) + value[:length]


@_both("RPAD(S, INT64, S?) S", growth="$1")
def rpad(value: AnyStr, length: int, pattern: AnyStr | None = None) -> AnyStr:
    return value[:length] + _padding("RPAD", value, length, pattern)


@python("STRPOS(BYTES, BYTES) INT64")
@_both("INSTR(S, S, INT64?, INT64?) INT64")
def instr(value: AnyStr, sought: AnyStr, position: int = 1, occurrence: int = 1) -> int:
    if position == 0 or occurrence < 1:
        raise ValueError("INSTR needs a position other than 0, and an occurrence of 1 or more.")
    at = position - 2 if position > 0 else len(value) + position + 1
    for _ in range(occurrence):
        if position > 0:
            at = value.find(sought, at + 1)
        else:
            at = value.rfind(sought, 0, at - 1 + len(sought)) if at > 0 else -1
        if at < 0:
            break
    return at + 1


@_both("TRANSLATE(S, S, S) S")
def translate(value: Any, sources: Any, targets: Any) -> Any:
    if len(set(sources)) < len(sources):
        raise ValueError("TRANSLATE cannot take the same source character twice.")
    if isinstance(value, bytes):
        kept = min(len(sources), len(targets))
        return value.translate(bytes.maketrans(sources[:kept], targets[:kept]), sources[kept:])
    return value.translate({ord(source): targets[place : place + 1] for place, source in enumerate(sources)})


@python("INITCAP(STRING, STRING?) STRING")
def initcap(value: str, breaks: str = _WORD_BREAKS) -> str:
    def cased(letter: str, before: str | None) -> str:
        if letter in breaks:
            return letter
        changed = letter.upper() if before is None or before in breaks else letter.lower()[0]
        return changed if len(changed) == 1 else letter

    return "".join(map(cased, value, [None, *value]))


@python("NORMALIZE(STRING, WORD?) STRING")
def normalize(value: str, form: Any = "NFC") -> str:
    return unicodedata.normalize(form, value)


@python("NORMALIZE_AND_CASEFOLD(STRING, WORD?) STRING")
def normalize_and_casefold(value: str, form: str = "NFC") -> str:
    return normalize(value, form).casefold()


@python("CONTAINS_SUBSTR(STRING, STRING) BOOL")
def contains_substr(value: str, sought: str) -> bool:
    return normalize_and_casefold(sought, "NFKC") in normalize_and_casefold(value, "NFKC")


@python("SOUNDEX(STRING) STRING")
def soundex(value: str) -> str:
    letters = re.sub("[^A-Za-z]", "", value)
    codes = [_SOUNDS.get(letters[:1].lower()), *filter(None, map(_SOUNDS.get, letters[1:].lower()))]
    changes = (code for before, code in pairwise(codes) if code != before)
    return letters and (letters[0] + "".join(map(str, changes)) + "000")[:4]


@python("EDIT_DISTANCE(STRING, STRING, INT64?) INT64")
def edit_distance(first: str, second: str, at_most: int = 2**63) -> int:
    if at_most < 0 or len(first) * len(second) > limits.SQL_PADDED_BYTES:
        raise ValueError("EDIT_DISTANCE takes no negative max_distance, and texts whose lengths multiply to a million.")
    costs = list(range(len(second) + 1))
    for row, letter in enumerate(first, 1):
        above, costs = costs, [row]
        for place, other in enumerate(second):
            costs.append(min(costs[-1] + 1, above[place + 1] + 1, above[place] + (letter != other)))
    return min(costs[-1], at_most)


@_both("TO_CODE_POINTS(S) ARRAY<INT64>")
def to_code_points(value: str | bytes) -> list[int]:
    return list(map(ord, value) if isinstance(value, str) else value)


@python("UNICODE(STRING) INT64", "ASCII(BYTES) INT64")
def first_code_point(value: str | bytes) -> int:
    return ord(value[:1]) if value else 0


@python("ASCII(STRING) INT64")
def ascii_code(value: str) -> int:
    if not value[:1].isascii():
        raise ValueError("ASCII needs text that starts with an ASCII character.")
    return first_code_point(value)


@python("CHR(INT64) STRING")
def character(point: int) -> str:
    if not 0 <= point <= 0x10FFFF or 0xD800 <= point <= 0xDFFF:
        raise ValueError(f"{point} is not a Unicode code point.")
    return chr(point)


@python("CODE_POINTS_TO_STRING(ARRAY<INT64>) STRING")
def code_points_to_string(points: list[int]) -> str | None:
    return None if None in points else "".join(map(character, points))


@python("CODE_POINTS_TO_BYTES(ARRAY<INT64>) BYTES")
def code_points_to_bytes(points: list[int]) -> bytes | None:
    return None if None in points else bytes(points)


@python("SAFE_CONVERT_BYTES_TO_STRING(BYTES) STRING")
def safe_convert(value: bytes) -> str:
    return value.decode(errors="replace")


@python("FROM_HEX(STRING) BYTES")
def from_hex(digits: str) -> bytes:
    return base64.b16decode("0" * (len(digits) % 2) + digits, casefold=True)


@python("FROM_BASE64(STRING) BYTES")
def from_base64(encoded: str) -> bytes:
    encoded = re.sub(r"\s", "", encoded, flags=re.ASCII)
    padded = encoded if encoded.endswith("=") else encoded + "=" * (-len(encoded) % 4)
    return base64.b64decode(padded, validate=True)


@python("TO_BASE32(BYTES) STRING")
def to_base32(value: bytes) -> str:
    return base64.b32encode(value).decode()


@python("FROM_BASE32(STRING) BYTES")
def from_base32(encoded: str) -> bytes:
    return base64.b32decode(encoded + "=" * (-len(encoded) % 8), casefold=True)
