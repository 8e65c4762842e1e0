"""Applying the table of functions: choosing a signature, converting the arguments and filling in the template."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from headrace import limits
from headrace.sql import values
from headrace.sql.functions.table import FUNCTIONS, LITERAL_CHECKS, Function, NoSuchForm, let, unless
from headrace.sql.scope import Scope
from headrace.sql.values import NULL, STRING, UNKNOWN, WORD, Type, Value

#: An argument's place in a template. No SQL of ours holds a NUL otherwise.
_SLOT = re.compile(r"\x00(\d+)\x00")
#: Text that is no offset from UTC, and has no escape.
_PLAIN = re.compile(r"(?!(UTC)?[-+]\d)[^\\]*")


@dataclass
class Findings:
    """What a translation has learnt about the SQL."""

    #: The entries of the table that it uses, each as its name and the types that it was given. The word "plain" follows
    #: where the last argument is a plain string literal.
    used: set[str] = field(default_factory=set)


def signature(name: str, arguments: Sequence[Value]) -> str:
    shown = (str(each.literal) if each.type == WORD else each.type.name for each in arguments)
    return f"{name}({', '.join(shown)})"


def _wanted(function: Function, arguments: Sequence[Value]) -> tuple[list[Type], Type] | None:
    """The type that each argument must take, and the result's, once T is worked out."""
    parameters = function.parameters(len(arguments))
    if parameters is None:
        return None
    pairs = list(zip(parameters, arguments, strict=True))
    if any(kind == "ARRAY<T>" and each.type.name not in ("ARRAY", "NULL", "UNKNOWN") for kind, each in pairs):
        return None
    generic = [argument for kind, argument in pairs if kind == "T"]
    generic += [Value("", each.type.item) for kind, each in pairs if kind == "ARRAY<T>" and each.type != NULL]
    shared = values.common(generic)
    if shared is None or shared == WORD:
        return None
    special = {"T": shared, "ARRAY<T>": values.array(shared)}
    wanted = [each.type if kind == "ANY" else special.get(kind) or values.named(kind) for kind, each in pairs]
    return wanted, special.get(function.gives) or values.named(function.gives)


def _literals_fit(name: str, arguments: Sequence[Value]) -> bool:
    """A literal that would fail every row is treated like a wrong type, so that `check` reports it."""
    try:
        for place, each in enumerate(arguments):
            if each.type == STRING and each.literal is not None and (name, place) in LITERAL_CHECKS:
                LITERAL_CHECKS[name, place](each.literal)
    except ValueError:
        return False
    return True


class Calls:
    def __init__(self, row_bytes: int | None = None) -> None:
        """`row_bytes` is for a spec's expressions: a row fails if it would need more memory than this."""
        self.findings = Findings()
        self.row_bytes = row_bytes
        #: Whether `row_bytes` has come into the SQL.
        self.bounded = False

    def choose(
        self, functions: Sequence[Function], arguments: Sequence[Value]
    ) -> tuple[Function, list[Value], Type] | None:
        """The function whose signature fits best, the arguments as it takes them, and the type of its result."""
        fitting = []
        for function in functions:
            if found := _wanted(function, arguments):
                costs = [
                    0 if not kind.known else values.cost(each, kind)
                    for each, kind in zip(arguments, found[0], strict=True)
                ]
                if None not in costs:
                    fitting.append((sum(filter(None, costs)), function, *found))
        if not fitting or (len(fitting) > 1 and any(each.type == UNKNOWN for each in arguments)):
            return None
        _, function, wanted, gives = min(fitting, key=lambda entry: entry[0])
        return function, list(map(self.convert, arguments, wanted)), gives

    def apply(self, name: str, arguments: Sequence[Value], scope: Scope, safe: bool = False) -> Value | None:
        """None if the table has no such function for these arguments. If `safe`, its failure gives NULL."""
        chosen = self.choose(FUNCTIONS.get(name, ()), arguments)
        if not chosen or not _literals_fit(name, arguments):
            return None
        function, arguments, gives = chosen
        slots = [replace(each, sql=f"\0{place}\0") for place, each in enumerate(arguments)]
        try:
            made = _slotted(function.template) if isinstance(function.template, str) else function.template(*slots)
        except NoSuchForm:
            return None
        body, gives = (made.sql, made.type) if isinstance(made, Value) else (made, gives)
        if safe:
            body = f"TRY({body})"
        if function.growth:
            body = self.within_bounds(f"TRY({_slotted(function.growth)})", body, scope)
        plain = arguments and arguments[-1].type == STRING and _PLAIN.fullmatch(arguments[-1].literal or "\\")
        self.findings.used.add(signature(name, arguments) + " plain" * bool(plain))
        return Value(_filled(body, arguments, safe), gives)

    def within_bounds(self, size: str, value: str, scope: Scope) -> str:
        """SQL for the value. It fails if `size` bytes, each time that it is computed, are too many for one row."""
        if self.row_bytes is None or (not scope.repeats and self.row_bytes >= limits.SQL_SUBQUERY_BYTES):
            return value  # Outside a subquery, each function's own limit is enough.
        self.bounded = True
        return unless(
            f"CAST({size} AS DOUBLE) * {scope.repeats or 1} > {self.row_bytes}", "too large for one row.", value
        )

    def convert(self, value: Value, wanted: Type) -> Value:
        """The value as a type to which GoogleSQL converts it unasked."""
        if value.type == wanted or not wanted.known or not value.type.known:
            return value
        if value.literal is not None and wanted in (values.FLOAT64, values.NUMERIC):
            return replace(value, sql=f"CAST('{value.literal}' AS {wanted.duckdb})", type=wanted)
        converted = self.cast(value, wanted, Scope())
        assert converted, "Every such conversion is also a cast."
        return converted

    def cast(self, value: Value, wanted: Type, scope: Scope, safe: bool = False) -> Value | None:
        if value.type == wanted:
            return replace(value, literal=None)
        if value.type == NULL:
            return Value(f"CAST({value.sql} AS {wanted.duckdb})", wanted, simple=value.simple)
        if not wanted.fields:
            fits = [each for each in FUNCTIONS.get(f"CAST AS {wanted}", ()) if each.takes == (value.type.name,)]
            return self.apply(f"CAST AS {wanted}", [value], scope, safe) if fits else None
        if (value.type.name, len(value.type.fields)) != (wanted.name, len(wanted.fields)):
            return None
        whole = Value("_it", value.type, simple=True)
        parts = (
            [Value("_x", value.type.item, simple=True)]
            if wanted.name == "ARRAY"
            else [values.field_of(whole, n) for n in range(len(wanted.fields))]
        )
        fields = [(name, self.cast(part, kind, scope)) for part, (name, kind) in zip(parts, wanted.fields, strict=True)]
        made = [(name, part) for name, part in fields if part]
        if len(made) < len(fields):
            return None
        body = (
            f"list_transform(_it, lambda _x: {made[0][1].sql})"
            if wanted.name == "ARRAY"
            else f"CASE WHEN _it IS NOT NULL THEN {values.packed(made).sql} END"
        )
        return Value(let(value.sql, f"TRY({body})" if safe else body), wanted)


def _slotted(template: str) -> str:
    return re.sub(r"\$(\d)", "\0\\1\0", template)


def _filled(body: str, arguments: Sequence[Value], safe: bool) -> str:
    """The template with its arguments.

    They are computed beforehand if the template repeats them, if its TRY must not catch their failures, or if it has a
    lambda, in which DuckDB allows no subquery.
    """
    uses = [int(place) for place in _SLOT.findall(body)]
    beforehand = any(
        not each.simple and (safe or uses.count(place) > 1 or "lambda" in body) for place, each in enumerate(arguments)
    )
    bound = {place: each for place, each in enumerate(arguments) if beforehand and each.literal is None}
    # Without its own parentheses, DuckDB takes `_v.a0` in a HAVING for a column of a table.
    body = _SLOT.sub(lambda slot: f"((_v).a{slot[1]})" if int(slot[1]) in bound else arguments[int(slot[1])].sql, body)
    if bound:
        return let(values.packed([(f"a{place}", each) for place, each in bound.items()]).sql, body, "_v")
    return f"({body})" if body.startswith("CASE") else body
