"""The days, counted from @run_date, to which a condition holds a column of dates or times."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from math import inf
from typing import NamedTuple

from sqlglot import exp

#: The fewest and the most days in each unit.
_LENGTHS = {
    "DAY": (1, 1),
    "WEEK": (7, 7),
    "ISOWEEK": (7, 7),
    "MONTH": (28, 31),
    "QUARTER": (89, 92),
    "YEAR": (365, 366),
}
_OPERATORS: dict[type, str] = {exp.EQ: "=", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_MIRRORED = str.maketrans("<>", "><")
_UTC = ("utc", "etc/utc")


@dataclass(frozen=True)
class Span:
    """The days from `first` to `last`. @run_date is 0, and an open end is infinite."""

    first: float = -inf
    last: float = inf

    def __and__(self, other: "Span") -> "Span":
        return Span(max(self.first, other.first), min(self.last, other.last))

    def __or__(self, other: "Span") -> "Span":
        return Span(min(self.first, other.first), max(self.last, other.last))

    def __add__(self, other: "Span") -> "Span":
        return Span(self.first + other.first, self.last + other.last)

    def __neg__(self) -> "Span":
        return Span(-self.last, -self.first)


SAME_DAY = Span(0, 0)


@dataclass(eq=False)
class Scan:
    """One reading of a stored table, and the days of it that can affect the result."""

    table: str
    span: Span = Span()


@dataclass(eq=False)
class DayColumn:
    """A column of dates or times. Holding it to some days holds each of `scans` to the same days."""

    type: str = "DATE"
    span: Span = Span()
    scans: frozenset[Scan] = field(default_factory=frozenset)

    def hold(self, span: Span) -> None:
        self.span &= span
        for scan in self.scans:
            scan.span &= span


class Term(NamedTuple):
    """An expression whose day, in the pipeline's time zone, is that of a column moved by `shift`."""

    column: DayColumn
    type: str
    #: Whether the value is always the first moment of its day, as a DATE is.
    at_midnight: bool
    shift: Span = SAME_DAY

    @property
    def span(self) -> Span:
        return self.column.span + self.shift

    def moved(self, days: Span) -> "Term":
        return self._replace(shift=self.shift + days)

    def as_column(self) -> DayColumn:
        scans = self.column.scans if self.shift == SAME_DAY else frozenset()
        return replace(self.column, type=self.type, span=self.span, scans=scans)


@dataclass(frozen=True)
class Bounds:
    """Reads the expressions of one SELECT. Whatever it does not know bounds nothing."""

    column: Callable[[exp.Column], DayColumn | None]
    zone: str

    def of(self, condition: exp.Expr) -> dict[DayColumn, Span]:
        """The days that each column can have where the condition is true."""
        condition = condition.unnest()
        if isinstance(condition, exp.Or):
            return _either([self.of(part) for part in condition.flatten()])
        if isinstance(condition, exp.In) and condition.expressions:
            return _either([_all(self._compared(condition.this, "=", each)) for each in condition.expressions])
        if isinstance(condition, exp.And):
            return _all(bound for part in condition.flatten() for bound in self.of(part).items())
        if isinstance(condition, exp.Between):
            sides = ((">=", condition.args["low"]), ("<=", condition.args["high"]))
            return _all(bound for side in sides for bound in self._compared(condition.this, *side))
        if operator := _OPERATORS.get(type(condition)):
            return _all(self._compared(condition.this, operator, condition.expression))
        return {}

    def _compared(self, left: exp.Expr, operator: str, right: exp.Expr) -> Iterator[tuple[DayColumn, Span]]:
        one, other = self.term(left), self.term(right)
        if _called(left) == "DATE_DIFF" and len(left.expressions) == 3 and left.expressions[2].name == "DAY":
            one, other, days = self.term(left.expressions[0]), self.term(left.expressions[1]), _days(right)
            if not (one and other and days and one.type == other.type == "DATE"):
                return
            other = other.moved(days)
        if one and other:
            yield _bound(one, operator, other)
            yield _bound(other, operator.translate(_MIRRORED), one)

    def term(self, node: exp.Expr) -> Term | None:
        while isinstance(node, exp.Paren | exp.Alias):
            node = node.this
        if isinstance(node, exp.Parameter):
            return Term(DayColumn(span=SAME_DAY), "DATE", True) if node.name.lower() == "run_date" else None
        if isinstance(node, exp.Column):
            column = self.column(node)
            return Term(column, column.type, column.type == "DATE") if column else None
        if isinstance(node, exp.Add | exp.Sub):
            return self._added(node.this, node.expression, isinstance(node, exp.Sub))
        if isinstance(node, exp.Cast) and not node.args.get("format"):
            return self._converted(node.to.sql("bigquery"), node.this)
        if isinstance(node, exp.Extract) and node.name.upper() == "DATE":
            at = node.expression
            zoned = isinstance(at, exp.AtTimeZone)
            return self._converted("DATE", at.this, at.args["zone"]) if zoned else self._converted("DATE", at)
        name = _called(node)
        kind, _, verb = name.partition("_")
        if kind not in ("DATE", "DATETIME", "TIMESTAMP") or len(node.expressions) not in (1, 2):
            return None
        first, last = node.expressions[0], node.expressions[-1]
        if not verb:
            return self._converted(kind, *node.expressions)
        if verb in ("ADD", "SUB"):
            return self._added(first, last, verb == "SUB")
        lengths = _LENGTHS.get(last.name.partition("(")[0])
        if verb == "TRUNC" and lengths and (term := self._in_whole_days(first)):
            return term.moved(Span(1 - lengths[1], 0))._replace(at_midnight=True)
        return None

    def _in_whole_days(self, node: exp.Expr) -> Term | None:
        """Arithmetic on a TIMESTAMP counts the days of UTC, which are not those of another zone."""
        term = self.term(node)
        return term if term and (term.type != "TIMESTAMP" or self.zone.lower() in _UTC) else None

    def _added(self, start: exp.Expr, amount: exp.Expr, subtracts: bool) -> Term | None:
        term, days = self._in_whole_days(start), _days(amount)
        return term.moved(-days if subtracts else days) if term and days else None

    def _converted(self, to: str, node: exp.Expr, zone: exp.Expr | None = None) -> Term | None:
        term = self.term(node)
        if not term or to not in ("DATE", "DATETIME", "TIMESTAMP") or (zone and not zone.is_string):
            return None
        zones = {self.zone.lower(), zone.name.lower() if zone else "utc"}
        if (to == "TIMESTAMP") != (term.type == "TIMESTAMP") and len(zones) > 1 and not zones <= set(_UTC):
            return None
        return term._replace(type=to, at_midnight=term.at_midnight or to == "DATE")


def _called(node: exp.Expr) -> str:
    return node.name.upper() if isinstance(node, exp.Anonymous) else ""


def _days(amount: exp.Expr) -> Span | None:
    """The length of a constant interval, or of a number of days."""
    unit = amount.text("unit").upper() if isinstance(amount, exp.Interval) else "DAY"
    number = amount.this if isinstance(amount, exp.Interval) else amount
    text = number.name if isinstance(number, exp.Literal) else number.sql()
    if unit not in _LENGTHS or not (text.removeprefix("-").isdecimal() and len(text) < 10):
        return None
    return Span(*sorted(int(text) * length for length in _LENGTHS[unit]))


def _bound(one: Term, operator: str, other: Term) -> tuple[DayColumn, Span]:
    first = -inf if "<" in operator else other.span.first + (operator == ">" and one.at_midnight)
    last = inf if ">" in operator else other.span.last - (operator == "<" and other.at_midnight)
    return one.column, Span(first, last) + -one.shift


def _all(bounds: Iterator[tuple[DayColumn, Span]]) -> dict[DayColumn, Span]:
    spans: dict[DayColumn, Span] = {}
    for column, span in bounds:
        spans[column] = spans.get(column, span) & span
    return spans


def _either(choices: list[dict[DayColumn, Span]]) -> dict[DayColumn, Span]:
    spans = choices[0]
    for choice in choices[1:]:
        spans = {column: span | choice[column] for column, span in spans.items() if column in choice}
    return spans
