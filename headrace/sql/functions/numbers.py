"""Arithmetic and mathematical functions."""

import decimal
import operator
from decimal import Decimal

from headrace.sql.functions.table import call, define, python, strict, unless
from headrace.sql.values import BYTES, NUMERIC

#: Wide enough that no product or quotient of NUMERICs is rounded twice.
_WIDE = decimal.Context(prec=100, rounding=decimal.ROUND_HALF_UP, traps=[decimal.InvalidOperation, decimal.Overflow])
_ROUNDINGS = {"ROUND_HALF_AWAY_FROM_ZERO": decimal.ROUND_HALF_UP, "ROUND_HALF_EVEN": decimal.ROUND_HALF_EVEN}
_BY_ZERO = "division by zero. Use SAFE_DIVIDE."


def numeric(value: Decimal) -> Decimal:
    """The nearest NUMERIC."""
    if value.is_finite() and (not value or value.adjusted() < 29):
        value = value.quantize(Decimal("1e-9"), context=_WIDE)
        if value.adjusted() < 29:
            return value
    raise ValueError("the value is out of range for NUMERIC.")


@python()
def exactly(operation: str, *operands: Decimal) -> Decimal:
    """One of the operations of Python's decimal arithmetic."""
    try:
        return numeric(Decimal(1) if operation == "power" and not operands[1] else getattr(_WIDE, operation)(*operands))
    except decimal.DecimalException:
        raise ValueError(f"{operation} has no NUMERIC result for {', '.join(map(str, operands))}.") from None


def _exact(operation: str, *operands: str) -> str:
    return call(exactly, NUMERIC, f"'{operation}'", *operands)


def quotient(dividend: str, divisor: str) -> str:
    """DuckDB divides decimals as floats, so this works in whole billionths, or in Python where they would overflow."""
    a, b = (f"CAST({operand} * 1000000000 AS HUGEINT)" for operand in (dividend, divisor))
    billionths = f"CAST(({a} * 1000000000 + sign({dividend}) * (abs({b}) // 2)) // {b} AS DECIMAL(38, 0))"
    return _small_or_exact(dividend, divisor, 10**18, f"0.000000001 * {billionths}", "divide")


def _small_or_exact(left: str, right: str, bound: int, native: str, operation: str) -> str:
    large = f"abs({left}) >= {bound} OR abs({right}) >= {bound}"
    return f"CASE WHEN {large} THEN {_exact(operation, left, right)} ELSE CAST({native} AS DECIMAL(38, 9)) END"


def _finite(name: str, result: str, *operands: str) -> str:
    """GoogleSQL fails where finite operands give an infinity or NaN."""
    overflows = " AND ".join([f"NOT isfinite({result})", *(f"isfinite({operand})" for operand in operands)])
    return unless(overflows, f"{name} has no finite result for these values.", result)


for _operator, _safe in (("+", "SAFE_ADD"), ("-", "SAFE_SUBTRACT"), ("*", "SAFE_MULTIPLY")):
    _plain = f"($0 {_operator} $1)"
    for _kind, _sql in {
        "INT64": _plain,
        "FLOAT64": _finite(_operator, _plain, "$0", "$1"),
        "NUMERIC": _small_or_exact("$0", "$1", 10**9, _plain, "multiply") if _operator == "*" else _plain,
    }.items():
        define(f"{_operator}|{_safe}({_kind}, {_kind}) {_kind}", _sql)
define(
    "/|SAFE_DIVIDE(FLOAT64, FLOAT64) FLOAT64",
    unless("$1 = 0 AND $0 IS NOT NULL", _BY_ZERO, _finite("/", "($0 / $1)", "$0", "$1")),
)
define("/|SAFE_DIVIDE(NUMERIC, NUMERIC) NUMERIC", unless("$1 = 0 AND $0 IS NOT NULL", _BY_ZERO, quotient("$0", "$1")))
define(
    "IEEE_DIVIDE(FLOAT64, FLOAT64) FLOAT64",
    "CASE WHEN $1 = 0 THEN $0 * CAST(CASE WHEN signbit($1) THEN '-inf' ELSE 'inf' END AS DOUBLE) ELSE $0 / $1 END",
)
define("DIV(INT64, INT64) INT64", unless("$1 = 0 AND $0 IS NOT NULL", _BY_ZERO, "($0 // $1)"))
define(
    "MOD(INT64, INT64) INT64",
    unless("$1 = 0 AND $0 IS NOT NULL", _BY_ZERO, "($0 % CASE WHEN $1 = -1 THEN 1 ELSE $1 END)"),
)
define("DIV(NUMERIC, NUMERIC) NUMERIC", _exact("divide_int", "$0", "$1"))
define("MOD(NUMERIC, NUMERIC) NUMERIC", _exact("remainder", "$0", "$1"))

for _kind, _native in (("INT64", "BIGINT"), ("FLOAT64", "DOUBLE"), ("NUMERIC", "DECIMAL(38, 9)")):
    define(f"-|SAFE_NEGATE({_kind}) {_kind}", "(- $0)")
    define(f"ABS({_kind}) {_kind}", "abs($0)")
    define(f"SIGN({_kind}) {_kind}", f"CASE WHEN isnan($0) THEN $0 ELSE CAST(sign($0) AS {_native}) END")
    if _kind != "INT64":
        for _names, _sql in {"ROUND": "round", "TRUNC": "trunc", "CEIL|CEILING": "ceil", "FLOOR": "floor"}.items():
            define(f"{_names}({_kind}) {_kind}", f"CAST({_sql}($0) AS {_native})")


def to_digits(value: Decimal, digits: int, rounding: str) -> Decimal:
    if digits >= -value.as_tuple().exponent:  # type: ignore[operator]
        return value
    return value.quantize(Decimal(f"1e{-max(digits, -400)}"), rounding, decimal.Context(prec=2000))


@python("ROUND(NUMERIC, INT64, STRING?) NUMERIC")
def round_numeric(value: Decimal, digits: int, mode: str = "ROUND_HALF_AWAY_FROM_ZERO") -> Decimal:
    if mode.upper() not in _ROUNDINGS:
        raise ValueError(f"ROUND's mode must be {' or '.join(_ROUNDINGS)}.")
    return numeric(to_digits(value, digits, _ROUNDINGS[mode.upper()]))


@python("TRUNC(NUMERIC, INT64) NUMERIC")
def trunc_numeric(value: Decimal, digits: int) -> Decimal:
    return numeric(to_digits(value, digits, decimal.ROUND_DOWN))


for _name in ("ROUND", "TRUNC"):
    _rounded = f"{_name}($0, CAST(greatest(least($1, 400), -400) AS INTEGER))"
    define(f"{_name}(FLOAT64, INT64) FLOAT64", strict(["$1"], f"CASE WHEN isfinite($0) THEN {_rounded} ELSE $0 END"))

_NAN = "CAST('nan' AS DOUBLE)"
for _name, _sql in {
    "SQRT": unless("$0 < 0", "SQRT cannot take a negative number.", "sqrt($0)"),
    "CBRT": "cbrt($0)",
    "EXP": "exp($0)",
    "LN|LOG": "ln($0)",
    "LOG10": "log10($0)",
    **{name.upper(): f"CASE WHEN isinf($0) THEN {_NAN} ELSE {name}($0) END" for name in ("sin", "cos", "tan")},
    **{name.upper(): f"{name}($0)" for name in ("asin", "acos", "atan", "sinh", "cosh", "tanh")},
    **{name.upper(): f"{name}($0)" for name in ("asinh", "acosh", "atanh")},
}.items():
    define(f"{_name}(FLOAT64) FLOAT64", _finite(_name.split("|")[0], _sql, "$0"))
for _name, _inverse in {
    "COT": "tan",
    "SEC": "cos",
    "CSC": "sin",
    "COTH": "tanh",
    "SECH": "cosh",
    "CSCH": "sinh",
}.items():
    _sql = (
        f"1 / {_inverse}($0)" if _name.endswith("H") else f"CASE WHEN isinf($0) THEN {_NAN} ELSE 1 / {_inverse}($0) END"
    )
    define(f"{_name}(FLOAT64) FLOAT64", _finite(_name, f"({_sql})", "$0"))
define("POW|POWER(FLOAT64, FLOAT64) FLOAT64", _finite("POW", "pow($0, $1)", "$0", "$1"))
define(
    "LOG(FLOAT64, FLOAT64) FLOAT64",
    strict(
        ["$0", "$1"], unless("$0 <= 0 OR $1 <= 0 OR $1 = 1", "LOG has no result for these values.", "ln($0) / ln($1)")
    ),
)
define("ATAN2(FLOAT64, FLOAT64) FLOAT64", "atan2($0, $1)")
define("IS_NAN(FLOAT64) BOOL", "isnan($0)")
define("IS_INF(FLOAT64) BOOL", "isinf($0)")
define("RAND() FLOAT64", "random()")
for _name, _operation in {"SQRT": "sqrt", "EXP": "exp", "LN|LOG": "ln", "LOG10": "log10"}.items():
    define(f"{_name}(NUMERIC) NUMERIC", _exact(_operation, "$0"))
define("POW|POWER(NUMERIC, NUMERIC) NUMERIC", _exact("power", "$0", "$1"))


@python("LOG(NUMERIC, NUMERIC) NUMERIC")
def log_numeric(value: Decimal, base: Decimal) -> Decimal:
    if value <= 0 or base <= 0 or base == 1:
        raise ValueError("LOG has no result for these values.")
    return numeric(_WIDE.divide(_WIDE.ln(value), _WIDE.ln(base)))


define("&(INT64, INT64) INT64", "($0 & $1)")
define("|(INT64, INT64) INT64", "($0 | $1)")
define("^(INT64, INT64) INT64", "xor($0, $1)")
define("~(INT64) INT64", "(~ $0)")
define("BIT_COUNT(INT64) INT64", "CAST(bit_count($0) AS BIGINT)")


@python()
def bitwise(name: str, left: bytes, right: bytes) -> bytes:
    if len(left) != len(right):
        raise ValueError("a bitwise operator needs BYTES of one length.")
    return bytes(map(getattr(operator, name), left, right))


for _operator, _name in (("&", "and_"), ("|", "or_"), ("^", "xor")):
    define(f"{_operator}(BYTES, BYTES) BYTES", call(bitwise, BYTES, f"'{_name}'", "$0", "$1"))


def signed(bits: int) -> int:
    """The INT64 that has these lowest 64 bits."""
    return (bits + 2**63) % 2**64 - 2**63


@python("<<(INT64, INT64) INT64")
def shift_left(value: int, places: int) -> int:
    return signed(value << min(places, 64))


@python(">>(INT64, INT64) INT64")
def shift_right(value: int, places: int) -> int:
    return signed(value % 2**64 >> min(places, 64))


@python("RANGE_BUCKET(T, ARRAY<T>) INT64")
def range_bucket(point: object, bounds: list) -> int | None:
    if point != point:
        return None
    if any(bound is None or bound != bound for bound in bounds) or bounds != sorted(bounds):
        raise ValueError("RANGE_BUCKET needs boundaries in order, with no NULL or NaN.")
    return sum(bound <= point for bound in bounds)
