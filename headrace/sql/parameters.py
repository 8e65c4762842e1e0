"""Python values as the parameters of a query."""

import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal

from headrace.errors import QueryError

Scalar = str | int | float | bool | Decimal | bytes | date | datetime | time | None
Parameter = Scalar | Sequence[Scalar]
Parameters = Mapping[str, Parameter]

#: A subclass comes before its base: a bool is an int, and a datetime is a date.
_TYPES = {
    bool: "BOOL",
    int: "INT64",
    float: "FLOAT64",
    Decimal: "NUMERIC",
    str: "STRING",
    bytes: "BYTES",
    datetime: "DATETIME",
    date: "DATE",
    time: "TIME",
}
#: Matches quoted text and comments as well as parameters, so that an @ inside them is left alone.
_PARAMETER = re.compile(
    r"""('''|\"\"\"|['"`])(?:\\.|[^\\])*?\1|(?:--|#)[^\n]*|/\*.*?\*/|@@|@(?P<name>\w+)""", re.DOTALL
)


def type_of(name: str, value: Parameter) -> str | None:
    """The GoogleSQL type of a value, or of a list's items. It is None when only the query around it can tell."""
    items = value if isinstance(value, list | tuple) else [value]
    kinds = {_scalar_type(name, item) for item in items if item is not None}
    if kinds in ({"INT64", "FLOAT64"}, {"INT64", "NUMERIC"}):
        kinds.remove("INT64")
    if len(kinds) > 1:
        raise QueryError(f"the parameter @{name} mixes {' and '.join(sorted(kinds))}. Give a list of one type.")
    return next(iter(kinds), None)


def _scalar_type(name: str, value: object) -> str:
    kind = next((kind for base, kind in _TYPES.items() if isinstance(value, base)), None)
    if kind is None:
        raise QueryError(
            f"the parameter @{name} is a {type(value).__name__}. "
            "Give text, bytes, a number, a bool, a date, a datetime, a time, None, or a list of one of these."
        )
    if not _fits(value):
        raise QueryError(f"the parameter @{name} is {value!r}, which {kind} cannot hold. Pass it as text.")
    return "TIMESTAMP" if isinstance(value, datetime) and value.tzinfo else kind


def _fits(value: object) -> bool:
    if isinstance(value, Decimal):
        return value.is_finite() and value.adjusted() < 29 and Decimal(f"{value:.9f}") == value
    if isinstance(value, time):
        return value.tzinfo is None
    return not isinstance(value, int) or -(2**63) <= value < 2**63


def inlined(sql: str, parameters: Parameters) -> str:
    """The SQL with a literal in place of each of these parameters. Their names match in any case, as in BigQuery."""
    literals = {name.lower(): _literal(value, type_of(name, value)) for name, value in parameters.items()}
    return _PARAMETER.sub(lambda found: literals.get((found["name"] or "").lower(), found[0]), sql) if literals else sql


def _literal(value: object, kind: str | None) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, list | tuple):
        return f"[{', '.join(_literal(item, kind) for item in value)}]"
    if isinstance(value, bytes):
        return f"FROM_HEX('{value.hex()}')"
    if isinstance(value, str):
        escaped = value.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n").replace("\r", "\\r")
        return "'" + escaped.replace("\0", "\ufffd") + "'"
    if kind in ("BOOL", "INT64"):
        return f"({value})" if str(value).startswith("-") else str(value)
    return f"CAST('{value:f}' AS {kind})" if isinstance(value, Decimal) else f"CAST('{value}' AS {kind})"
