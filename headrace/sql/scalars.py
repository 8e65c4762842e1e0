"""Translating an expression: each node of the syntax becomes a call of the table of functions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from sqlglot import exp

from headrace.errors import QueryError
from headrace.sql import duck, grammar, values
from headrace.sql.calls import Calls, signature
from headrace.sql.duck_types import quoted
from headrace.sql.functions.arrays import distinct
from headrace.sql.functions.conditions import whole
from headrace.sql.functions.table import AGGREGATES, FUNCTIONS, let
from headrace.sql.functions.time_formats import as_elements
from headrace.sql.scope import Scope
from headrace.sql.values import BOOL, BYTES, FLOAT64, INT64, JSON, NULL, STRING, UNKNOWN, WORD, Value, text

#: The name in the table for each kind of node, and which of the node's parts are its arguments.
_OPERATORS: dict[type, tuple[str, ...]] = {
    **{
        kind: (name, "this", "expression")
        for kind, name in {
            exp.Add: "+",
            exp.Sub: "-",
            exp.Mul: "*",
            exp.Div: "/",
            exp.DPipe: "||",
            exp.EQ: "=",
            exp.NEQ: "!=",
            exp.LT: "<",
            exp.LTE: "<=",
            exp.GT: ">",
            exp.GTE: ">=",
            exp.NullSafeEQ: "IS NOT DISTINCT FROM",
            exp.NullSafeNEQ: "IS DISTINCT FROM",
            exp.BitwiseAnd: "&",
            exp.BitwiseOr: "|",
            exp.BitwiseXor: "^",
            exp.BitwiseLeftShift: "<<",
            exp.BitwiseRightShift: ">>",
        }.items()
    },
    exp.Neg: ("-", "this"),
    exp.Not: ("NOT", "this"),
    exp.BitwiseNot: ("~", "this"),
    exp.Between: ("BETWEEN", "this", "low", "high"),
    exp.If: ("IF", "this", "true", "false"),
    exp.Substring: ("SUBSTR", "this", "start", "length"),
    exp.CurrentDate: ("CURRENT_DATE", "this"),
    exp.CurrentTime: ("CURRENT_TIME", "this"),
    exp.CurrentDatetime: ("CURRENT_DATETIME", "this"),
    exp.CurrentTimestamp: ("CURRENT_TIMESTAMP",),
}
#: The place of each argument that may be given by name.
_NAMED = {"wide_number_mode": 1, "max_depth": 1, "max_distance": 2, "rounding_mode": 2}
#: SAFE_ADD and the like are entered in the table as the functions whose failures they catch.
_ALWAYS_SAFE = {"SAFE_ADD", "SAFE_SUBTRACT", "SAFE_MULTIPLY", "SAFE_DIVIDE", "SAFE_NEGATE", "NET.SAFE_IP_FROM_STRING"}
#: BigQuery has more forms of these than the table has.
_PARTLY_COVERED = (
    *("REGEXP_", "JSON_", "TO_JSON", "ARRAY_TO_STRING", "STRING_AGG", "CONTAINS_SUBSTR", "PERCENTILE_", "APPROX_"),
    *("<<", ">>", "~", "BIT_COUNT"),
)
_NEED_ORDER = {"RANK", "DENSE_RANK", "PERCENT_RANK", "CUME_DIST", "NTILE", "LAG", "LEAD"}
_NEED_ORDER |= {"FIRST_VALUE", "LAST_VALUE", "NTH_VALUE"}
#: The table has each INTERVAL of these as two arguments, its count and its unit.
_TAKE_INTERVALS = ("+", "-", "_ADD", "_SUB", "_BUCKET", "_ARRAY")
_CAST = "Mend it, with a CAST if the types differ."
_EXPRESSIONS = (exp.Condition, exp.Subquery, exp.Tuple, exp.Window)


def _operands(node: exp.Expr) -> Iterator[exp.Expr]:
    """The outermost expressions inside a node, but for literals."""
    for child in list(node.iter_expressions()):
        if isinstance(child, exp.Literal | exp.Lambda | exp.DataType | exp.WindowSpec):
            continue
        called = child.arg_key == "this" and isinstance(node, exp.Window | exp.Filter | exp.WithinGroup | exp.Escape)
        clause = isinstance(child, exp.Any | exp.All | exp.Kwarg) or child.arg_key == "ifs"
        keys = isinstance(child, exp.Tuple) and isinstance(node, exp.Rollup | exp.Cube | exp.GroupingSets)
        if isinstance(child, _EXPRESSIONS) and not (called or clause or keys):
            yield child
        else:
            yield from _operands(child)


def ordered(rows: str, row: str, keys: list[str]) -> str:
    """SQL for a list of rows in the order of the keys, which are in terms of `row`. Ties keep their order."""
    key = f"create_sort_key({', '.join(keys)}, {row}._place, 'ASC NULLS FIRST')"
    return let(rows, f"list_select(_rows, list_grade_up(list_transform(_rows, lambda {row}: {key})))", "_rows")


@dataclass
class _Over:
    """The modifiers of one call of an aggregate function. It is the `Over` that the aggregates' templates take."""

    scope: Scope
    window: str = ""
    distinct: bool = False
    ignore_nulls: bool = False
    order: list[str] = field(default_factory=list)
    limit: str | None = None

    def __call__(self, name: str, *arguments: str) -> str:
        if self.scope.listed:
            return f"list_aggregate({self._listed(arguments[0] if arguments else '1')}, '{name}')"
        modified = f"{'DISTINCT ' * self.distinct}{', '.join(arguments)}{' IGNORE NULLS' * self.ignore_nulls}"
        return f"{name}({modified}){self.window}"

    def _listed(self, value: str) -> str:
        assert self.scope.listed
        rows, row = self.scope.listed
        items = f"list_transform({ordered(rows, row, self.order) if self.order else rows}, lambda {row}: {value})"
        return distinct(items) if self.distinct else items

    def items(self, value: str, nulls: bool = True) -> str:
        if self.scope.listed:
            items = self._listed(value)
        else:
            places = [source.place for source in self.scope.sources if source.place and not self.window]
            keys = ([f"create_sort_key({', '.join(self.order)})"] if self.order else []) + places
            items = f"list({value}{' ORDER BY ' * bool(keys)}{', '.join(keys)}){self.window}"
            items = distinct(items) if self.distinct else items
        if self.ignore_nulls or not nulls:
            items = f"list_filter({items}, lambda _x: _x IS NOT NULL)"
        return let(items, f"CASE WHEN len(_it) > 0 THEN _it[:{self.limit or ''}] END")


class Scalars(Calls):
    """Subqueries are left to a subclass."""

    def __init__(self, row_bytes: int | None = None, runs: bool = True) -> None:
        """Unless the SQL `runs`, it is only being looked at, and may read tables whose columns are not known."""
        super().__init__(row_bytes)
        self.runs = runs
        #: Translating a subquery uses it up, so each node is translated once. Holding the node keeps its id in use.
        self._done: dict[int, tuple[exp.Expr, Value]] = {}

    def subquery(self, query: exp.Expr, scope: Scope, form: str) -> Value:
        """`form` is ARRAY, EXISTS, or empty for a single value."""
        raise NotImplementedError

    def value(self, node: exp.Expr, scope: Scope) -> Value:
        if id(node) not in self._done:
            self._done[id(node)] = node, self._known(node, scope) or self._unknown(node, scope)
        return self._done[id(node)][1]

    def condition(self, node: exp.Expr, scope: Scope) -> str:
        value = self.value(node, scope)
        if value.type not in (BOOL, NULL, UNKNOWN):
            raise grammar.refusal(f"a condition of type {value.type}", _CAST)
        return value.sql

    def sort_keys(self, order: exp.Expr | None, scope: Scope) -> list[str]:
        """The arguments of DuckDB's create_sort_key for an ORDER BY."""
        return [
            f"{sortable(self.value(key.this, scope)).sql}, "
            f"'{'DESC' if key.args.get('desc') else 'ASC'} NULLS {'FIRST' if key.args.get('nulls_first') else 'LAST'}'"
            for key in (order.expressions if order else ())
        ]

    def check_window(self, window: exp.Expr, scope: Scope) -> None:
        self.sort_keys(window.args.get("order"), scope)
        for key in window.args.get("partition_by") or ():
            if groupable(self.value(key, scope)).type == FLOAT64:
                raise grammar.refusal("PARTITION BY for the type FLOAT64", _CAST)

    def rewrite(self, node: exp.Expr, scope: Scope) -> None:
        """Put DuckDB's SQL in the place of the expressions inside a clause."""
        for operand in list(_operands(node)):
            operand.replace(exp.Var(this=self.value(operand, scope).sql))

    def _known(self, node: Any, scope: Scope) -> Value | None:
        """None where the table has nothing for the node."""
        if operator := _OPERATORS.get(type(node)):
            if isinstance(node, exp.Neg) and isinstance(node.this, exp.Literal) and node.this.is_number:
                return _number(f"-{node.this.name}")
            return self._call(operator[0], [node.args[key] for key in operator[1:] if node.args.get(key)], scope, node)
        match node:
            case exp.Column() if not node.is_star:
                return self._column([part.name for part in node.parts], scope)
            case exp.Paren():
                return self.value(node.this, scope)
            case exp.Literal() if node.is_number:
                return _number(node.name)
            case exp.Literal() | exp.RawString():
                return Value(text(node.name), STRING, node.name, simple=True)
            case exp.HexString():
                return _number(str(int(node.name, 16)))
            case exp.ByteString():
                encoding = "latin-1" if max(node.name, default="") <= "\xff" else "utf-8"
                return Value(f"unhex('{node.name.encode(encoding).hex()}')", BYTES, simple=True)
            case exp.ParseJSON():
                return self._call("PARSE_JSON", [node.this, exp.Literal.string("round")], scope, node)
            case exp.Boolean():
                return Value(str(node.this), BOOL, simple=True)
            case exp.Null():
                return Value("NULL", NULL, simple=True)
            case exp.Var() | exp.WeekStart():
                return _word(node)
            case exp.And() | exp.Or():
                return self._call(node.key.upper(), list(node.flatten(unnest=False)), scope, node)
            case exp.Is():
                name, parts = ("IS NULL", 1) if isinstance(node.expression, exp.Null) else ("IS", 2)
                return self._negated(node, self._call(name, [node.this, node.expression][:parts], scope, node), scope)
            case exp.Like():
                return self._like(node, scope)
            case exp.In():
                return self._in(node, scope)
            case exp.Case():
                return self._case(node, scope)
            case exp.Cast():
                return self._cast(node, scope)
            case exp.Extract():
                zoned = isinstance(node.expression, exp.AtTimeZone)
                source = [node.expression.this, node.expression.args["zone"]] if zoned else [node.expression]
                return self._call("EXTRACT", [_word(node.this), *source], scope, node)
            case exp.Dot() if isinstance(node.expression, exp.Identifier):
                return self._field(self.value(node.this, scope), node.expression.name, scope)
            case exp.Bracket() if len(node.expressions) == 1 and not isinstance(node.expressions[0], exp.Slice):
                name = "SAFE_" * bool(node.args.get("safe")) + ("ORDINAL" if node.args.get("offset") else "OFFSET")
                return self._call(name, [node.this, *node.expressions], scope, node)
            case exp.Interval() if isinstance(node.unit, exp.Var):
                return self._call("INTERVAL", self._count_and_unit(node, scope), scope, node)
            case exp.Struct() | exp.Tuple():
                return values.packed([self._member(member, scope) for member in node.expressions])
            case exp.Array():
                return self._array(node, None, scope)
            case exp.Subquery() | exp.Exists():
                return self.subquery(node.this, scope, "EXISTS" if isinstance(node, exp.Exists) else "")
            case exp.Window() | exp.IgnoreNulls() | exp.RespectNulls():
                return self._aggregate(node, scope)
            case exp.Anonymous() if node.name.upper() in AGGREGATES:
                return self._aggregate(node, scope)
            case exp.Anonymous():
                return self._call(node.name.upper(), node.expressions, scope, node)
        return None

    def _unknown(self, node: exp.Expr, scope: Scope) -> Value:
        """Only what the table has may run. Where a type is not known yet, it is too early to say."""
        called = node.this if isinstance(node, exp.Window) else node
        name = called.name.upper().removeprefix("SAFE.") if isinstance(called, exp.Anonymous) else ""
        if name and name not in FUNCTIONS and name not in AGGREGATES:
            raise grammar.unsupported(name)
        if isinstance(node, exp.Mod):
            raise grammar.refusal("`%`", "Use MOD(x, y).")
        what = node.meta.get("unsupported") or grammar.shown(node)
        operands = [self.value(operand, scope) for operand in _operands(node)]
        if self.runs or all(each.type.known for each in operands):
            raise grammar.unsupported(what)
        return Value("NULL", UNKNOWN)

    def _refuse(self, node: exp.Expr, name: str, arguments: list[Value]) -> None:
        """A function of the table has no signature for these arguments. Raises if BigQuery has none either."""
        what = signature(name, arguments)
        if self.choose(FUNCTIONS.get(name, ()), arguments):  # The types fit, so a literal or a word is at fault.
            what += "".join(f" with {each.literal!r}" for each in arguments if each.type == STRING and each.literal)
        if not name[0].isalpha() and len(arguments) == 2:
            what = f"{arguments[0].type} {name} {arguments[1].type}"
        partial = values.INTERVAL in (each.type for each in arguments) or name.startswith(_PARTLY_COVERED)
        if all(each.type.known for each in arguments) and not partial:
            raise grammar.refusal(what, _CAST)
        node.meta["unsupported"] = what

    def _call(self, name: str, given: list[Any], scope: Scope, node: exp.Expr) -> Value | None:
        safe, name = name.startswith("SAFE.") or name in _ALWAYS_SAFE, name.removeprefix("SAFE.")
        if name not in FUNCTIONS:
            return None
        if name == "+" and isinstance(given[0], exp.Interval):
            given = given[::-1]
        arguments: list[Value] = []
        for place, each in enumerate(given):
            if isinstance(each, exp.Interval) and isinstance(each.unit, exp.Var) and name.endswith(_TAKE_INTERVALS):
                arguments += self._count_and_unit(each, scope)
            elif isinstance(each, exp.Kwarg) and _NAMED.get(each.name.lower()) == place:
                arguments.append(self.value(each.expression, scope))
            elif isinstance(each, exp.Kwarg | exp.Any | exp.All | exp.Lambda):
                return None
            else:
                arguments.append(each if isinstance(each, Value) else self.value(each, scope))
        if name in ("CONCAT", "||") and not any(each.type == BYTES or each.type.fields for each in arguments):
            arguments = [self.cast(each, STRING, scope) or each for each in arguments]
        if not (value := self.apply(name, arguments, scope, safe)):
            self._refuse(node, name, arguments)
        return value

    def _count_and_unit(self, interval: exp.Expr, scope: Scope) -> list[Value]:
        in_digits = interval.this.is_string and interval.name.lstrip("-").isdigit()
        return [_number(interval.name) if in_digits else self.value(interval.this, scope), _word(interval.args["unit"])]

    def _negated(self, node: exp.Expr, value: Value | None, scope: Scope) -> Value | None:
        return value and (self.apply("NOT", [value], scope) if node.args.get("negate") else value)

    def _column(self, path: list[str], scope: Scope) -> Value:
        for owner in scope.outwards():
            if found := owner.find(path):
                value, fields = found
                for name in fields:
                    value = self._field(value, name, scope)
                return value if owner.repeats == scope.repeats else self._captured(value, scope)
        known = ", ".join(name for source in scope.sources for name, _ in source.columns.values())
        raise QueryError(f'there is no column "{".".join(path)}" here.' + f" The columns are {known}." * bool(known))

    def _captured(self, value: Value, scope: Scope) -> Value:
        """A value from outside a subquery may be copied, or read through, once for each of its rows."""
        sizes = {"STRING": "strlen({})", "JSON": "strlen({})", "BYTES": "octet_length({})", "ARRAY": "16 * len({})"}
        if value.type.name not in sizes:
            return value
        return Value(f"({self.within_bounds(sizes[value.type.name].format(value.sql), value.sql, scope)})", value.type)

    def _field(self, value: Value, name: str, scope: Scope) -> Value:
        if value.type == JSON and (
            member := self.apply("OFFSET", [value, Value(text(name), STRING, name, True)], scope)
        ):
            return member
        for place, (other, _) in enumerate(value.type.fields):
            if other.lower() == name.lower():
                return values.field_of(value, place)
        if value.type.known:
            raise QueryError(f"a value of type {value.type} has no field {name}.")
        return Value(f"({value.sql}).{quoted(name)}", UNKNOWN)

    def _member(self, node: exp.Expr, scope: Scope) -> tuple[str, Value]:
        if isinstance(node, exp.PropertyEQ):
            return node.name, self.value(node.expression, scope)
        return output_name(node), self.value(node.unalias(), scope)

    def _like(self, node: exp.Expr, scope: Scope) -> Value | None:
        if not isinstance(node.expression, exp.Any | exp.All):
            return self._negated(node, self._call("LIKE", [node.this, node.expression], scope, node), scope)
        patterns = node.expression.this
        if isinstance(node.expression, exp.Any) and patterns.name.upper() == "UNNEST" and patterns.expressions:
            return self._like_any(node, patterns.expressions[0], scope)
        if not isinstance(patterns, exp.Tuple | exp.Paren):
            return None
        each = [
            self._negated(node, self._call("LIKE", [node.this, pattern], scope, node), scope)
            for pattern in patterns.iter_expressions()
        ]
        joiner = "OR" if isinstance(node.expression, exp.Any) else "AND"
        return self.apply(joiner, list(filter(None, each)), scope) if all(each) else None

    def _like_any(self, node: exp.Expr, array: exp.Expr, scope: Scope) -> Value | None:
        subject, patterns = self.value(node.this, scope), self.value(array, scope)
        pair = [Value("((_like).a)", subject.type, simple=True), Value("_pattern", patterns.type.item, simple=True)]
        if not (one := self._negated(node, self._call("LIKE", pair, scope, node), scope)):
            return None
        verdict = (
            "CASE WHEN list_contains(_it, true) THEN true WHEN len(_it) > list_count(_it) THEN NULL ELSE false END"
        )
        each = let(f"list_transform((_like).b, lambda _pattern: {one.sql})", verdict)
        return Value(let(values.packed([("a", subject), ("b", patterns)]).sql, each, "_like"), BOOL)

    def _in(self, node: exp.Expr, scope: Scope) -> Value | None:
        if unnest := node.args.get("unnest"):
            return self._call("IN UNNEST", [node.this, *unnest.expressions], scope, node)
        if not (query := node.args.get("query")):
            return self._call("IN", [node.this, *node.expressions], scope, node)
        value, choices = self.value(node.this, scope), self.subquery(query.this, scope, "ARRAY")
        if not choices.sql.startswith("ARRAY("):
            self._done[id(query)] = query, choices
            return self._call("IN UNNEST", [value, choices], scope, node)
        if not (kind := values.common([Value("", choices.type.item), value])):
            raise grammar.refusal(f"{value.type} IN a query of {choices.type.item}", _CAST)
        if kind.fields:  # DuckDB matches the fields of two structs by name, and GoogleSQL by place.
            value = self.convert(value, kind)
        return Value(f"({value.sql} IN {choices.sql.removeprefix('ARRAY')})", BOOL)

    def _alike(self, what: str, given: list[Value], node: exp.Expr) -> list[Value] | None:
        if kind := values.common(given):
            return [replace(self.convert(each, kind), type=kind) for each in given]
        self._refuse(node, what, given)
        return None

    def _case(self, node: exp.Expr, scope: Scope) -> Value | None:
        branches, default = node.args["ifs"], node.args.get("default") or exp.Null()
        if node.this:
            tests = [self._call("=", [node.this, branch.this], scope, node) for branch in branches]
            conditions = [test.sql for test in tests if test]
        else:
            conditions = [self.condition(branch.this, scope) for branch in branches]
        given = [self.value(result, scope) for result in (*(branch.args["true"] for branch in branches), default)]
        if len(conditions) < len(branches) or not (results := self._alike("CASE", given, node)):
            return None
        whens = (f"WHEN {whole(test)} THEN {result.sql}" for test, result in zip(conditions, results, strict=False))
        return Value(f"(CASE {' '.join(whens)} ELSE {results[-1].sql} END)", results[0].type)

    def _array(self, node: exp.Expr, item: values.Type | None, scope: Scope) -> Value | None:
        if node.expressions and isinstance(node.expressions[0], exp.Select | exp.SetOperation):
            return self.subquery(node.expressions[0], scope, "ARRAY")
        given = [self.value(each, scope) for each in node.expressions]
        if item:
            given = [self.cast(each, item, scope) or each for each in given]
        if (items := self._alike("ARRAY", given, node)) is None:
            return None
        kind = values.array(items[0].type if items else item or NULL)
        return Value(f"[{', '.join(each.sql for each in items)}]" if items else f"CAST([] AS {kind.duckdb})", kind)

    def _cast(self, node: exp.Cast, scope: Scope) -> Value | None:
        wanted = values.of_node(node.to)
        if pattern := node.args.get("format"):
            return self._cast_with_format(node, wanted, pattern, scope)
        if isinstance(node.this, exp.Array) and wanted.item.known:
            return self._array(node.this, wanted.item, scope)
        value = self.value(node.this, scope)
        if not wanted.known or not value.type.known:
            return None
        if value.type == FLOAT64 and value.literal and wanted == values.NUMERIC:
            value = Value(text(value.literal), STRING, value.literal, simple=True)
        if not (cast := self.cast(value, wanted, scope, safe=isinstance(node, exp.TryCast))):
            self._refuse(node, f"CAST AS {wanted}", [value])
        return cast

    def _cast_with_format(self, node: exp.Cast, wanted: values.Type, pattern: exp.Expr, scope: Scope) -> Value:
        value = self.value(node.this, scope)
        zone = [pattern.args["zone"]] if isinstance(pattern, exp.AtTimeZone) else []
        name = f"FORMAT_{value.type}" if wanted == STRING else f"PARSE_{wanted}"
        elements = as_elements(self.value(pattern.this if zone else pattern, scope).literal, reading=wanted != STRING)
        arguments = [Value(text(elements), STRING, elements, True), value, *(self.value(each, scope) for each in zone)]
        if wanted == JSON or not (cast := self.apply(name, arguments, scope, isinstance(node, exp.TryCast))):
            raise QueryError("CAST with FORMAT is supported only between STRING and dates or times. Use FORMAT.")
        return cast

    def _aggregate(self, node: Any, scope: Scope) -> Value | None:
        window = node if isinstance(node, exp.Window) else None
        call, over = node.this if window else node, _Over(scope)
        rows = replace(scope, aliases={}) if not window else scope
        if isinstance(call, exp.IgnoreNulls | exp.RespectNulls):
            call, over.ignore_nulls = call.this, isinstance(call, exp.IgnoreNulls)
        if not isinstance(call, exp.Anonymous) or (name := call.name.upper()) not in AGGREGATES:
            return None
        given, waiting = [], list(call.expressions)
        while waiting:
            match each := waiting.pop(0):
                case exp.Limit():
                    over.limit, waiting = self.value(each.expression, rows).sql, [each.this, *waiting]
                case exp.Order():
                    over.order, waiting = self.sort_keys(each, rows), [each.this, *waiting]
                case exp.IgnoreNulls() | exp.RespectNulls():
                    over.ignore_nulls, waiting = isinstance(each, exp.IgnoreNulls), [each.this, *waiting]
                case exp.Distinct():
                    over.distinct, waiting = True, [*each.expressions, *waiting]
                case exp.HavingMax() if name == "ANY_VALUE":
                    name, waiting = "MAX_BY" if each.args["max"] else "MIN_BY", [each.this, each.expression]
                case exp.HavingMax():
                    raise QueryError(f"{name} with HAVING is not supported here. Filter the rows first.")
                case exp.Star() | exp.Column() if each.is_star:
                    pass
                case _:
                    given.append(self.value(each, rows))
        if not (chosen := self.choose(AGGREGATES[name], given)):
            self._refuse(node, name, given)
            return None
        if over.distinct and given:
            groupable(given[0])
        if window and (over.order or over.limit):
            raise grammar.refusal(f"ORDER BY or LIMIT among the arguments of {name} with OVER")
        if not window and not scope.sources:
            raise grammar.refusal(f"{name} in a SELECT without FROM")
        if name in ("MIN", "MAX", "MIN_BY", "MAX_BY"):
            sortable(given[-1])
        if not window and name.startswith("PERCENTILE_"):
            raise grammar.refusal(f"{name} without OVER", "Use APPROX_QUANTILES.")
        if window and name in _NEED_ORDER and not (window.args.get("order") or window.args.get("alias")):
            raise grammar.refusal(f"{name} without ORDER BY in its window")
        if window:
            self.check_window(window, scope)
            window.set("this", exp.Var(this="_"))
            self.rewrite(window, scope)
            over.window = duck.generated(window).removeprefix("_")
        function, arguments, gives = chosen
        self.findings.used.add(signature(name, arguments))
        made = function.template(over, *arguments)  # type: ignore[operator]
        return made if isinstance(made, Value) else Value(f"({made})", gives)


def sortable(value: Value) -> Value:
    if not value.type.sortable:
        raise grammar.refusal(f"to order values of the type {value.type}")
    return value


def groupable(value: Value) -> Value:
    if not value.type.groupable:
        raise grammar.refusal(f"to group or compare values of the type {value.type}")
    return value


def output_name(node: exp.Expr) -> str:
    """The name that a column of a SELECT, or a field of a STRUCT, takes from its expression."""
    node = node.expression if isinstance(node, exp.Dot) else node
    return node.alias_or_name if isinstance(node, exp.Alias | exp.Column | exp.Identifier) else ""


def _word(node: exp.Expr) -> Value:
    word = f"WEEK({node.name.upper()})" if isinstance(node, exp.WeekStart) else node.sql("bigquery").upper()
    return Value(text(word), WORD, word, simple=True)


def _number(digits: str) -> Value:
    """GoogleSQL's 1 is an INT64 and its 1.5 a FLOAT64, where DuckDB's are an INT32 and a DECIMAL."""
    kind = INT64 if digits.lstrip("-").isdigit() else FLOAT64
    if not math.isfinite(float(digits)):
        raise QueryError(f"the number {digits[:60]} is too large.")
    if kind == INT64 and not -(2**63) <= int(digits) < 2**63:
        raise grammar.refusal(f"the number {digits[:60]}, which is too large for INT64", "Write it as NUMERIC '...'.")
    return Value(f"CAST('{digits}' AS {kind.duckdb})", kind, digits, simple=True)
