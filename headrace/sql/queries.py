"""Translating queries. sqlglot writes their clauses, once each expression is DuckDB's SQL."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pyarrow as pa
from sqlglot import exp

from headrace.errors import QueryError
from headrace.sql import duck, grammar, pivots, values
from headrace.sql.duck_types import quoted
from headrace.sql.functions.arrays import distinct
from headrace.sql.functions.conditions import whole
from headrace.sql.functions.table import let, unless
from headrace.sql.scalars import Scalars, groupable, ordered, output_name, sortable
from headrace.sql.scope import Columns, Scope, Source
from headrace.sql.values import BOOL, INT64, UNKNOWN, Type, Value

#: It is given a table's name, with its dataset and a dot before it if that is not the pipeline's own.
Schemas = Callable[[str], pa.Schema | None]

_DUCKDBS_OWN = ("information_schema", "pg_catalog", "system", "temp", "warehouse")
#: The clauses and aggregates of a subquery that can run on a list.
_LIST_CLAUSES = {"expressions", "from_", "where", "order", "limit", "offset", "distinct", "kind"}
_LIST_AGGREGATES = {
    *("COUNT", "COUNTIF", "SUM", "AVG", "MIN", "MAX", "ANY_VALUE", "LOGICAL_AND", "LOGICAL_OR"),
    *("ARRAY_AGG", "ARRAY_CONCAT_AGG", "STRING_AGG", "APPROX_QUANTILES", "BIT_AND", "BIT_OR", "BIT_XOR"),
}


def _runs_on_a_list(query: exp.Expr) -> bool:
    """Whether a subquery, and each one in it, reads one array in a way that DuckDB's list functions can."""
    for node in query.walk():
        if isinstance(node, exp.Select):
            clauses = {key for key, clause in node.args.items() if clause}
            if not clauses <= _LIST_CLAUSES or not isinstance(node.args.get("from_", node).this, exp.Unnest):
                return False
        elif isinstance(node, exp.Window | exp.SetOperation | exp.HavingMax | exp.Filter) or (
            duck.is_aggregate(node) and node.name.upper() not in _LIST_AGGREGATES
        ):
            return False
    return True


def stored_name(table: exp.Table) -> str:
    """The name that `Schemas` takes. DuckDB's own catalogs are not to be reached."""
    if table.catalog.lower() not in ("", "warehouse") or table.db.lower() in _DUCKDBS_OWN:
        raise QueryError(f"{grammar.shown(table)} is not in the local warehouse. `headrace tables` lists what is.")
    return table.name if table.db.lower() in ("", "main") else f"{table.db}.{table.name}"


def _selects(query: exp.Expr) -> list[exp.Expr]:
    """The SELECTs whose rows a query gives."""
    query = query.unnest()
    return _selects(query.this) + _selects(query.expression) if isinstance(query, exp.SetOperation) else [query]


def _aggregates(select: exp.Expr) -> bool:
    inside = (node for each in select.expressions for node in each.walk(prune=lambda node: isinstance(node, exp.Query)))
    return any(duck.is_aggregate(node) and not isinstance(node.parent, exp.Window) for node in inside)


class Translator(Scalars):
    def __init__(self, schemas: Schemas, row_bytes: int | None = None, runs: bool = True) -> None:
        """`schemas` gives the columns of each table, or None if they are not known."""
        super().__init__(row_bytes, runs)
        self._schemas = schemas
        self._tables: dict[str, Columns] = {}
        self._queries: dict[int, tuple[exp.Expr, Columns]] = {}
        #: The columns of each SELECT whose columns are known, as it computes them.
        self._outputs_of: dict[int, list[tuple[str, Value]]] = {}
        #: Whether a subquery in an expression has stayed a subquery.
        self.joins = False

    def query(self, node: exp.Expr, outer: Scope, as_value: bool = False) -> Columns:
        """Translate a query in place. With `as_value`, SELECT AS STRUCT gives one column."""
        if id(node) not in self._queries:
            scope = outer.inner()
            self._with(node, scope)
            if isinstance(node, exp.Select):
                columns = self._select(node, scope, as_value)
            elif isinstance(node, exp.SetOperation):
                sides = [self.query(side, scope, as_value) for side in (node.this, node.expression)]
                columns = self._united(node) if all(sides) else None
            else:
                columns = self.query(node.this, scope, as_value)
            if not isinstance(node, exp.Select) and node.args.get("order"):
                names = {name.lower(): Value(quoted(name), kind, simple=True) for name, kind in columns or ()}
                self.rewrite(node.args["order"], replace(scope, aliases=names))
            self._queries[id(node)] = node, columns
        return self._queries[id(node)][1]

    def selected(self, query: exp.Expr) -> list[Value]:
        """The columns of a query that has been translated. Its literals are still marked as such."""
        return [value for _, value in self._outputs_of.get(id(_selects(query)[0]), ())]

    def _united(self, node: exp.Expr) -> Columns:
        """Convert the columns of a set operation's SELECTs to the types that they have in common."""
        selects, by_name = _selects(node), node.args.get("by_name")
        rows = [self._outputs_of[id(select)] for select in selects]
        keys = [[name.lower() if by_name else str(n) for n, (name, _) in enumerate(row)] for row in rows]
        if any(sorted(each) != sorted(keys[0]) for each in keys):
            raise grammar.refusal(f"a {node.key.upper()} of queries with different columns")
        for key in keys[0]:
            places = [each.index(key) for each in keys]
            given = [row[place][1] for row, place in zip(rows, places, strict=True)]
            if not (kind := values.common(given)):
                kinds = " and ".join(dict.fromkeys(str(each.type) for each in given))
                raise grammar.refusal(f"a {node.key.upper()} of {kinds}", "Use a CAST.")
            for select, row, place in zip(selects, rows, places, strict=True):
                name, value = row[place]
                row[place] = name, replace(self.convert(value, kind), type=kind)
                select.expressions[place].set("this", f"{row[place][1].sql} AS {quoted(name)}")
            if node.args.get("distinct"):
                groupable(Value("", kind))
        return [(name, value.type) for name, value in rows[0]]

    def _with(self, node: exp.Expr, scope: Scope) -> None:
        clause = node.args.get("with_")
        for table in clause.expressions if clause else ():
            if clause.args.get("recursive") and isinstance(table.this, exp.Union):  # type: ignore[union-attr]
                scope.tables[table.alias.lower()] = self.query(table.this.this, scope)
            scope.tables[table.alias.lower()] = self.query(table.this, scope)

    def _source(self, node: Any, scope: Scope) -> None:
        """Add an item of FROM to the scope."""
        fresh = f"_source{scope.depth}_{len(scope.sources)}"
        if isinstance(node, exp.Unnest):
            return self._unnest(node, fresh, scope)
        columns: Columns = None
        if isinstance(node, exp.Subquery) and not isinstance(node.this, exp.Query):
            return self._source(node.this, scope)
        if isinstance(node, exp.Subquery):
            columns = self.query(node, replace(scope, sources=[]))
            node.set("alias", node.args.get("alias") or exp.TableAlias(this=exp.to_identifier(fresh)))
        elif isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            columns = self._table(node, scope)
        while columns and node.args.get("pivots"):
            node, columns = self._pivoted(node, columns, fresh, scope)
        for pivot in node.args.pop("pivots", None) or ():
            if self.runs:
                raise grammar.unsupported(f"{grammar.shown(pivot)} for this table")
            node.set("alias", pivot.args.get("alias"))
        scope.sources.append(Source.table(node.alias_or_name, columns))
        self._joins(node, scope)

    def _pivoted(self, node: Any, columns: list[tuple[str, Type]], fresh: str, scope: Scope) -> tuple[Any, Columns]:
        """Put a subquery in the place of a source and its first PIVOT or UNPIVOT."""
        (pivot, *later), joins = node.args.pop("pivots"), node.args.pop("joins", None)
        query = pivots.as_query(pivot, "_pivoted", [name for name, _ in columns])
        made = self.query(query, replace(scope, sources=[], tables=scope.tables | {"_pivoted": columns}))
        alias = pivot.args.get("alias") or exp.TableAlias(this=exp.to_identifier(fresh))
        subquery = node.replace(exp.Subquery(this=query, alias=alias, pivots=later, joins=joins))
        node.set("alias", exp.TableAlias(this=exp.to_identifier("_pivoted")))
        query.args["from_"].set("this", node)
        return subquery, made

    def _table(self, table: exp.Table, scope: Scope) -> Columns:
        for owner in () if table.db else scope.outwards():
            if table.name.lower() in owner.tables:
                return owner.tables[table.name.lower()]
        name = stored_name(table) if self.runs else table.name
        if name not in self._tables:
            schema = self._schemas(name)
            if schema is None and self.runs:
                raise QueryError(f"the table {name} does not exist. `headrace tables` lists those that do.")
            self._tables[name] = schema and [(field.name, values.of_field(field)) for field in schema]
        return self._tables[name]

    def _joins(self, node: exp.Expr, scope: Scope) -> None:
        for join in node.args.get("joins") or ():
            needs_condition = isinstance(join.this, exp.Unnest) and join.kind != "CROSS" and not join.args.get("using")
            before = Scope(sources=list(scope.sources))
            self._source(join.this, scope)
            for name in (each.name for each in join.args.get("using") or ()):
                sides = (before, Scope(sources=scope.sources[len(before.sources) :]))
                left, right = (groupable(self._column([name], side)) for side in sides)
                if not values.common([left, right]):
                    raise grammar.refusal(f"USING ({name}) for {left.type} and {right.type}", "Use ON, with a CAST.")
            if join.args.get("on") or needs_condition:
                join.set("on", exp.Var(this=self.condition(join.args.get("on") or exp.true(), scope)))

    def _items(self, node: exp.Unnest, scope: Scope, row: str) -> tuple[Value, Source]:
        """An UNNEST's array, and the source whose item and place are fields of `row`."""
        items = self.value(node.expressions[0], scope)
        if len(node.expressions) > 1 or (items.type.known and items.type.name not in ("ARRAY", "NULL")):
            raise QueryError(f"UNNEST takes one array; got {items.type}.")
        offset = node.args.get("offset")
        item, place = (
            Value(f"({row}._item)", items.type.item, simple=True),
            Value(f"({row}._place - 1)", INT64, simple=True),
        )
        alias = next(iter(node.alias_column_names), node.alias)
        return items, Source.unnest(
            alias, item, place, offset.name if isinstance(offset, exp.Expr) else offset and "offset"
        )

    def _unnest(self, node: exp.Unnest, row: str, scope: Scope) -> None:
        items, source = self._items(node, scope, row)
        # DuckDB carries the whole array along with each of its items.
        size = f"CAST(len({items.sql}) AS DOUBLE) * strlen(CAST({items.sql} AS VARCHAR))"
        repeated = replace(scope, repeats=scope.repeats or "1")
        node.replace(
            exp.Var(
                this=f"UNNEST({self.within_bounds(size, items.sql, repeated)}) WITH ORDINALITY AS {row}(_item, _place)"
            )
        )
        # An array that comes from an earlier one cannot be named outside the aggregates of the SELECT.
        if self.row_bytes and f"_source{scope.depth}_" not in items.sql:
            scope.repeats = f"{repeated.repeats} * CAST(len({items.sql}) AS DOUBLE)"
        scope.sources.append(source)

    def _star(self, node: exp.Expr, scope: Scope) -> list[tuple[str, Value]] | None:
        """The columns that `*` or `name.*` stands for, if they are known."""
        star = node if isinstance(node, exp.Star) else node.expression if isinstance(node, exp.Dot) else node.this
        if isinstance(node, exp.Star):
            if not all(source.known for source in scope.sources):
                return None
            columns = [column for source in scope.sources for column in source.columns.values()]
        else:
            path = [part.name for part in node.parts[:-1]] if isinstance(node, exp.Column) else []
            table = next(
                (
                    each
                    for each in scope.sources
                    if [each.alias.lower()] == [name.lower() for name in path] and not each.place
                ),
                None,
            )
            row = table.whole if table else self._column(path, scope) if path else self.value(node.this, scope)
            if row.type.name != "STRUCT":
                return None
            fields = [(name, values.field_of(row, place)) for place, (name, _) in enumerate(row.type.fields)]
            columns = list(table.columns.values()) if table else fields
        dropped = {each.name.lower() for each in star.args.get("except_") or ()}
        changed = {each.alias.lower(): self.value(each.this, scope) for each in star.args.get("replace") or ()}
        if missing := (dropped | set(changed)) - {name.lower() for name, _ in columns}:
            raise QueryError(f"SELECT * has no column {min(missing)}.")
        return [(name, changed.get(name.lower(), value)) for name, value in columns if name.lower() not in dropped]

    def _outputs(self, select: exp.Expr, scope: Scope) -> tuple[list[tuple[str, Value]], bool]:
        """Each column's name and value, and whether they are all known. An unknown star is one of them."""
        outputs, known = [], True
        shared = [name.name.lower() for join in select.args.get("joins") or () for name in join.args.get("using") or ()]
        for node in select.expressions:
            if not (isinstance(node, exp.Star | exp.Column | exp.Dot) and node.is_star):
                outputs.append((output_name(node), self.value(node.unalias(), scope)))
            elif (columns := self._star(node, scope)) is None:
                for changed in next(node.find_all(exp.Star)).args.get("replace") or ():
                    self.rewrite(changed, scope)
                outputs.append(("*", Value(duck.generated(node), UNKNOWN)))
                known = False
            elif shared and isinstance(node, exp.Star):  # The columns of USING come first, and once.
                names = {name.lower(): name for name, _ in columns}
                outputs += [
                    (names[name], self._column([name], scope)) for name in dict.fromkeys(shared) if name in names
                ]
                outputs += [column for column in columns if column[0].lower() not in shared]
            else:
                outputs += columns
        return outputs, known

    def _select(self, select: exp.Select, scope: Scope, as_value: bool) -> Columns:
        if select.args.get("from_"):
            self._source(select.args["from_"].this, scope)
        self._joins(select, scope)
        self._filter(select.args.get("where"), scope)
        grouped = select.args.get("group") or select.args.get("distinct") or _aggregates(select)
        outputs, known = self._outputs(select, scope)
        later = replace(scope, aliases={name.lower(): replace(value, literal=None) for name, value in outputs if name})
        kind, places = (
            select.args.get("kind"),
            {name.lower(): place for place, (name, _) in enumerate(outputs, 1) if known},
        )
        keys = [
            *(each.expressions for each in [select.args.get("group")] if each),
            *([key.this for key in each.expressions] for each in [select.args.get("order")] if each),
        ]
        grouped_by = {key.name.lower() for key in (select.args.get("group") or exp.Group()).expressions}
        packs = kind == "STRUCT" and as_value
        self._check_clauses(select, outputs if known else [], later)
        self._sort_nan_first(select.args.get("order"), outputs if known else [], later)
        for key in (key for clause in keys for key in clause):
            if key.is_int and packs and 0 < int(key.name) <= len(outputs):
                key.replace(exp.Var(this=outputs[int(key.name) - 1][1].sql))
            elif isinstance(key, exp.Column) and not key.table and key.name.lower() in places and not kind:
                key.replace(exp.Literal.number(places[key.name.lower()]))
                column = scope.find([key.name])
                if key.name.lower() in grouped_by and column and column[0].sql != later.aliases[key.name.lower()].sql:
                    self.findings.used.add("GROUP BY a name that is both a column and an alias")
        for clause in (select.args.get("group"), select.args.get("order"), *(select.args.get("windows") or ())):
            for part in [clause] if clause else ():
                self.rewrite(part, later)
        self._filter(select.args.get("having"), later)
        self._filter(select.args.get("qualify"), later)
        if packs:
            outputs = [("", values.packed(outputs))]
        elif kind == "VALUE" and not as_value and (row := outputs[0][1]).type.name == "STRUCT":
            outputs = [(name, values.field_of(row, place)) for place, (name, _) in enumerate(row.type.fields)]
        unnamed = (f"f{number}_" for number in range(len(outputs)))
        outputs = [(name or next(unnamed), value) for name, value in outputs]
        select.set("kind", None)
        select.set(
            "expressions",
            [exp.Var(this=value.sql if name == "*" else f"{value.sql} AS {quoted(name)}") for name, value in outputs],
        )
        if self.row_bytes:  # Ties, and rows with no ORDER BY, must not come in an order that depends on the batch.
            ties = (
                map(str, range(1, len(outputs) + 1))
                if grouped or not all(each.place for each in scope.sources)
                else (str(each.place) for each in scope.sources)
            )
            for tie in ties:
                select.order_by(exp.Ordered(this=exp.Var(this=tie)), copy=False)
        self._outputs_of[id(select)] = outputs if known else []
        return [(name, value.type) for name, value in outputs] if known else None

    def _check_clauses(self, select: exp.Select, outputs: list[tuple[str, Value]], scope: Scope) -> None:
        """DuckDB groups values of any type, and takes HAVING for WHERE."""
        group, having = select.args.get("group"), select.args.get("having")
        for key in group.expressions if group else ():
            if key.is_int and 0 < int(key.name) <= len(outputs):
                groupable(outputs[int(key.name) - 1][1])
            elif not isinstance(key, exp.Rollup | exp.Cube | exp.GroupingSets | exp.Tuple):
                groupable(self.value(key, scope))
        if outputs and select.args.get("distinct"):
            selected = {groupable(value).sql for _, value in outputs}
            for key in (each.this for each in (select.args.get("order") or exp.Order()).expressions):
                if isinstance(key, exp.Column) and self.value(key, scope).sql not in selected:
                    raise grammar.refusal(f"ORDER BY {key.name}, which SELECT DISTINCT leaves out")
        aliases = [source.alias.lower() for source in scope.sources if source.alias]
        if len(set(aliases)) < len(aliases):
            raise grammar.refusal("two items of FROM with one name", "Give each its own, with AS.")
        for window in select.args.get("windows") or ():
            self.check_window(window, scope)
        if having and not (group or _aggregates(select)):
            raise grammar.refusal("HAVING without GROUP BY or an aggregate")

    def _sort_nan_first(self, order: exp.Expr | None, outputs: list[tuple[str, Value]], scope: Scope) -> None:
        """DuckDB puts NaN after every number, so each FLOAT64 key gets another before it."""
        for key in list(order.expressions if order else ()):
            by_place = key.this.is_int and 0 < int(key.name) <= len(outputs)
            value = outputs[int(key.name) - 1][1] if by_place else self.value(key.this, scope)
            if sortable(value).type == values.FLOAT64:
                key.replace([exp.Ordered(**key.args | {"this": exp.Var(this=f"NOT isnan({value.sql})")}), key])

    def _filter(self, clause: exp.Expr | None, scope: Scope) -> None:
        if clause:
            condition = self.condition(clause.this, scope)
            clause.set("this", exp.Var(this=whole(condition) if self.row_bytes else condition))

    def subquery(self, query: exp.Expr, scope: Scope, form: str) -> Value:
        source = query.args["from_"].this if query.args.get("from_") else None
        outer = {each.alias.lower() for owner in scope.outwards() for each in owner.sources}
        if isinstance(source, exp.Table) and source.db and source.parts[0].name.lower() in outer:
            # FROM o.items, where o is a table of the query around this one, is short for UNNEST(o.items).
            alias = exp.TableAlias(columns=[exp.to_identifier(source.alias_or_name)])
            source.replace(
                exp.Unnest(expressions=[exp.column(*(part.name for part in source.parts[::-1]))], alias=alias)
            )
        if isinstance(query, exp.Select) and _runs_on_a_list(query):
            return self._on_a_list(query, scope, form)
        columns = self.query(query, scope, as_value=True)
        kind = columns[0][1] if columns else UNKNOWN
        self.joins = True
        sql = f"{form}({duck.generated(query)})"
        return Value(sql, values.array(kind) if form == "ARRAY" else BOOL if form else kind)

    def _on_a_list(self, select: exp.Select, outer: Scope, form: str) -> Value:
        """A subquery over one array, as list functions.

        DuckDB would make it a join, which loses the array's order, takes time that grows with the square of its length,
        cannot stand inside TRY, and runs even in the branch of an IF that is not taken.
        """
        scope = outer.inner()
        everything, kept, row = (f"_{name}{scope.depth}" for name in ("items", "kept", "row"))
        items, source = self._items(select.args["from_"].this, outer, row)
        scope.sources.append(source)
        scope.repeats = f"{outer.repeats or 1} * {row}._count"
        numbered = f"{{'_item': _x, '_place': _n, '_count': CAST(len({everything}) AS DOUBLE)}}"
        rows = f"list_transform(coalesce({everything}, []), lambda _x, _n: {numbered})"
        if where := select.args.get("where"):
            rows = f"list_filter({rows}, lambda {row}: {whole(self.condition(where.this, scope))})"
        aggregates = _aggregates(select)
        if aggregates:
            scope.listed, scope.repeats = (kept, row), f"{outer.repeats or 1} * CAST(len({everything}) AS DOUBLE)"
        outputs, _ = self._outputs(select, scope)
        if len(outputs) > 1 and form != "EXISTS" and select.args.get("kind") != "STRUCT":
            raise QueryError("a subquery in an expression must select one column. Use SELECT AS STRUCT for more.")
        result = values.packed(outputs) if select.args.get("kind") == "STRUCT" else outputs[0][1]
        if (order := select.args.get("order")) and not aggregates:
            aliases = {name.lower(): value for name, value in outputs if name}
            aliases |= {str(place): value for place, (_, value) in enumerate(outputs, 1)}
            for key in [key.this for key in order.expressions if key.this.is_int]:
                key.replace(exp.column(key.name))
            rows = ordered(rows, row, self.sort_keys(order, replace(scope, aliases=aliases)))
        results = (
            let(rows, f"[{result.sql}]", kept) if aggregates else f"list_transform({rows}, lambda {row}: {result.sql})"
        )
        if select.args.get("distinct"):
            results = distinct(results)
        if select.args.get("limit"):
            count, skipped = (
                self.value(clause.expression, outer).sql if clause else "0"
                for clause in (select.args["limit"], select.args.get("offset"))
            )
            results = f"list_slice({results}, {skipped} + 1, {skipped} + {count})"
        self.findings.used.add(f"{form} subquery over UNNEST".strip())
        results = let(items.sql, results, everything)
        if form:
            return (
                Value(results, values.array(result.type)) if form == "ARRAY" else Value(f"(len({results}) > 0)", BOOL)
            )
        return Value(
            let(results, unless("len(_it) > 1", "a scalar subquery gave more than one row.", "_it[1]")), result.type
        )
