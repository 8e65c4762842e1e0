"""Regular expressions. Both engines use RE2, and differ in what they make of groups and of no match."""

import re

from headrace.errors import QueryError
from headrace.sql.functions.strings import too_long
from headrace.sql.functions.table import LITERAL_CHECKS, call, define, python, strict, unless
from headrace.sql.values import INT64, STRING, Value, text

#: What can hide a parenthesis, and then a parenthesis that opens a capturing group.
_TOKEN = re.compile(r"\\Q.*?(?:\\E|\Z)|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*+\]?|(\((?!\?)|\(\?P?<)", re.DOTALL)


def _groups(pattern: str) -> int:
    return sum(map(bool, _TOKEN.findall(pattern)))


@python()
def extracted_group(pattern: str) -> int:
    if (count := _groups(pattern)) > 1:
        raise ValueError("a pattern to extract may have one capturing group at most. Write the others as (?:...).")
    return count


@python()
def checked_replacement(pattern: str, replacement: str) -> str:
    for escaped in re.findall(r"\\(.?)", replacement, re.DOTALL):
        if escaped != "\\" and not ("0" <= escaped <= "9" and int(escaped) <= _groups(pattern)):
            raise ValueError("in REGEXP_REPLACE, a backslash must be followed by another, or by a group's number.")
    return replacement


for _name in ("REGEXP_EXTRACT", "REGEXP_SUBSTR", "REGEXP_EXTRACT_ALL"):
    LITERAL_CHECKS[_name, 1] = extracted_group
_GROUP = f"CAST({call(extracted_group, INT64, '$1')} AS INTEGER)"


def _matches(subject: str) -> str:
    """Each match, or its group. DuckDB also finds an empty match at the very end, where GoogleSQL has stopped."""
    found, whole = f"regexp_extract_all({subject}, $1, {_GROUP})", f"regexp_extract_all({subject}, $1)"
    found = f"CASE WHEN {subject} != '' AND {whole}[-1] = '' THEN {found}[:-2] ELSE {found} END"
    return f"list_transform({found}, lambda _x: coalesce(_x, ''))"


def _extract(occurrence: str) -> str:
    wrong = f"$2 < 1 OR {occurrence} < 1"
    found = f"regexp_extract_all(substring($0, least($2, 2147483647)), $1, {_GROUP})[least({occurrence}, 2147483647)]"
    inside = f"CASE WHEN $2 <= greatest(length($0), 1) THEN {found} END"
    return strict(["$0", "$1", "$2", occurrence], unless(wrong, "REGEXP_EXTRACT counts from 1.", inside))


def _position(subject: Value, pattern: Value) -> str:
    """DuckDB does not tell where a match starts, so the text before it is matched and measured."""
    if pattern.literal is None or _groups(pattern.literal):
        raise QueryError("REGEXP_INSTR is supported only with a fixed pattern that has no capturing group.")
    before = f"regexp_extract({subject.sql}, {text(f'^((?s:.*?))(?:{pattern.literal})')}, 1)"
    found = f"{pattern.sql} != '' AND regexp_matches({subject.sql}, {pattern.sql})"
    return strict([subject.sql], f"CASE WHEN {found} THEN length({before}) + 1 ELSE 0 END")


define("REGEXP_INSTR(STRING, STRING) INT64", _position)
define("REGEXP_CONTAINS(STRING, STRING) BOOL", "regexp_matches($0, $1)")
define(
    "REGEXP_EXTRACT|REGEXP_SUBSTR(STRING, STRING) STRING", strict(["$0"], f"regexp_extract_all($0, $1, {_GROUP})[1]")
)
define("REGEXP_EXTRACT|REGEXP_SUBSTR(STRING, STRING, INT64) STRING", _extract("1"))
define("REGEXP_EXTRACT|REGEXP_SUBSTR(STRING, STRING, INT64, INT64) STRING", _extract("$3"))
define("REGEXP_EXTRACT_ALL(STRING, STRING) ARRAY<STRING>", strict(["$0"], _matches("$0")))

# Each match can add the replacement, and each reference in it can add the whole text once over.
_REFERENCES = r"(strlen($2) - strlen(replace($2, '\', '')))"
_ADDED = f"CAST(len(regexp_extract_all($0, $1)) AS DOUBLE) * strlen($2) + CAST(strlen($0) AS DOUBLE) * {_REFERENCES}"
_AT_MOST = "CAST(strlen($0) + 1 AS DOUBLE) * strlen($2)"
_GROWTH = f"CASE WHEN {_AT_MOST} > 10000 THEN {_ADDED} ELSE 0 END"
_REPLACED = f"regexp_replace($0, $1, {call(checked_replacement, STRING, '$1', '$2')}, 'g')"
define(
    "REGEXP_REPLACE(STRING, STRING, STRING) STRING",
    strict(["$0"], too_long("REGEXP_REPLACE", _GROWTH, _REPLACED)),
    _GROWTH,
)
