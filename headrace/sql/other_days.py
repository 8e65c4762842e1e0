"""Finding which days of each table a query reads. Whatever is not plainly bounded is unbounded.

Each table, subquery and view gives its columns of days to the SELECT that reads it, whose conditions then narrow the
scans behind those columns. A column is not given on where a later filter could not undo what other days have done, as
after a LIMIT or a window over several days.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import cast

from sqlglot import exp

from headrace import sql
from headrace.sql.day_bounds import SAME_DAY, Bounds, DayColumn, Scan

#: By name, in lower case.
Columns = dict[str, DayColumn]
#: A WITH clause is read again at each use, which can multiply. Past this many SELECTs, the query is not followed.
_MOST_SELECTS = 2000


class _TooInvolvedError(Exception):
    pass


@dataclass(frozen=True)
class _Scope:
    #: Each name that a WITH defines, with the way to read it.
    defined: Mapping[str, Callable[[], Columns]] = field(default_factory=dict)
    #: The sources of the SELECTs around a correlated subquery, by alias.
    outer: Mapping[str, Columns] = field(default_factory=dict)


class Reading:
    """`tables` has the type of each column that gives a row's day, and `views` has queries, by lower-case name."""

    def __init__(self, query: str, tables: Mapping[str, Mapping[str, str]], views: Mapping[str, str], zone: str):
        self._tables, self._views, self._zone = tables, views, zone
        self._selects = 0
        self.scans: list[Scan] = []
        self.reads_other_tables = False
        #: Whether the query may keep fewer days than `scans` says, by means that were not followed.
        self.in_doubt = False
        self._understood: set[int] = set()
        tree = sql.parse(query)
        try:
            self._query(tree, _Scope())
        except (_TooInvolvedError, RecursionError):
            self.scans, self.in_doubt = [Scan("")], True
        self.in_doubt |= len(self.scans) > 1 or any(
            id(parameter) not in self._understood for parameter in tree.find_all(exp.Parameter)
        )

    def _query(self, node: exp.Expr, scope: _Scope) -> Columns:
        for cte in node.ctes if isinstance(node, exp.Query) else ():
            read = partial(self._query, cte.this, scope)
            if node.args["with_"].recursive and cte.alias.lower() in _table_names(cte):
                read = partial(self._opaque, cte, replace(scope, defined={**scope.defined, cte.alias.lower(): dict}))
            scope = replace(scope, defined={**scope.defined, cte.alias.lower(): read})
        if isinstance(node, exp.Select):
            columns = self._select(node, scope)
        elif isinstance(node, exp.SetOperation):
            columns = self._set_operation(node, scope)
        elif isinstance(node, exp.Subquery) and not node.args.get("joins"):
            columns = self._query(node.this, scope)
        elif isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            columns = self._table(node, scope)
            if node.args.get("joins"):
                return self._opaque(node, scope)
        else:
            return self._opaque(node, scope)
        reshaped = any(node.args.get(key) for key in ("limit", "offset", "pivots", "sample"))
        self.in_doubt |= reshaped
        return {} if reshaped else columns

    def _opaque(self, node: exp.Expr, scope: _Scope) -> Columns:
        for inner in _inner_queries(node):
            self._query(inner, scope)
        return {}

    def _table(self, table: exp.Table, scope: _Scope) -> Columns:
        name = table.name.lower()
        if not table.db and name in scope.defined:
            return scope.defined[name]()
        if name in self._views:
            return self._query(sql.parse(self._views[name]), _Scope())
        if name not in self._tables and not name.endswith("*"):
            self.reads_other_tables = True
            return {}
        self.scans.append(scan := Scan(name))
        return {column: DayColumn(kind, scans=frozenset([scan])) for column, kind in self._tables.get(name, {}).items()}

    def _set_operation(self, node: exp.SetOperation, scope: _Scope) -> Columns:
        left, right = self._query(node.left, scope), self._query(node.right, scope)
        sides = [cast(exp.Query, side.unnest()) for side in (node.left, node.right)]
        names = [[name.lower() for name in side.named_selects] for side in sides]
        selects = [each for side in sides for each in side.selects]
        if node.args.get("by_name") or any(each.is_star or not each.output_name for each in selects):
            names = [[], []]
        beside = dict(zip(*names, strict=False))
        return {name: _merged(column, right.get(beside.get(name, "")), "FULL") for name, column in left.items()}

    def _select(self, select: exp.Select, scope: _Scope) -> Columns:
        self._selects += 1
        if self._selects > _MOST_SELECTS:
            raise _TooInvolvedError
        sources: dict[str, Columns] = {}
        unqualified: Columns = {}

        def find(column: exp.Column) -> DayColumn | None:
            source = {**scope.outer, **sources}.get(column.table.lower(), {}) if column.table else unqualified
            return None if column.db else source.get(column.name.lower())

        bounds = Bounds(find, self._zone)
        # Each condition comes with the columns that it can hold: an outer join keeps all rows of one side.
        conditions: list[tuple[exp.Expr, list[DayColumn]]] = []
        equal: list[tuple[DayColumn, DayColumn, list[DayColumn]]] = []
        before: list[DayColumn] = []
        clauses = [clause for clause in (select.args.get("from_"), *(select.args.get("joins") or ())) if clause]
        for clause in clauses:
            added, side = self._query(clause.this, scope), clause.text("side").upper()
            unnested = clause.this.alias_column_names if isinstance(clause.this, exp.Unnest) else ()
            sources |= dict.fromkeys(map(str.lower, (clause.this.alias_or_name, *unnested)), added)
            held = before * (side in ("", "RIGHT")) + list(added.values()) * (side in ("", "LEFT"))
            shared = {}
            for name in (each.name.lower() for each in clause.args.get("using") or ()):
                left, right = unqualified.get(name, DayColumn()), added.get(name, DayColumn())
                if name in unqualified or name in added:
                    shared[name] = _merged(left, right, side)
                    equal.append((left, right, held))
                    equal += [(shared[name], each, [each]) for each in (left, right) if each in held]
                    if side != "FULL":
                        equal.append((right if side == "RIGHT" else left, shared[name], [shared[name]]))
            unqualified |= added | shared
            before = [*before, *added.values(), *shared.values()]
            conditions += [(part, held) for part in _conjuncts(clause.args.get("on"))]
        where = select.args.get("where")
        conditions += [(part, before) for part in _conjuncts(where and where.this)]

        for condition, held in conditions:
            if isinstance(condition, exp.EQ):
                one, other = bounds.term(condition.left), bounds.term(condition.right)
                if one and other and one.shift == other.shift == SAME_DAY:
                    equal.append((one.column, other.column, held))
        for _ in range(len(clauses) + 1):  # A bound passes along one join in each round.
            for first, second, held in equal:
                for column, follower in ((first, second), (second, first)):
                    if follower in held:
                        column.scans |= follower.scans
                        follower.hold(column.span)
            for condition, held in conditions:
                for column, span in bounds.of(condition).items():
                    if column in held:
                        column.hold(span)
        self._understood |= {
            id(parameter)
            for condition, _ in conditions
            if any(column.scans for column in bounds.of(condition))
            for parameter in condition.find_all(exp.Parameter)
            if bounds.term(parameter.parent or parameter) or isinstance(parameter.parent, exp.Predicate)
            if not parameter.find_ancestor(exp.Or)
        }

        around = {
            alias: {name: replace(column, scans=frozenset()) for name, column in columns.items()}
            for alias, columns in sources.items()
        }
        for inner in _inner_queries(select):
            if not any(inner is clause.this for clause in clauses):
                self._query(inner, replace(scope, outer={**scope.outer, **around}))
        return self._past_windows(select, bounds, _selected(select, bounds, sources, unqualified))

    def _past_windows(self, select: exp.Select, bounds: Bounds, columns: Columns) -> Columns:
        """A filter further out holds a scan only if every window stays within one of that scan's days."""
        for window in select.find_all(exp.Window):
            if window.parent_select is select and (window.args.get("partition_by") or not window.args.get("alias")):
                self.in_doubt = True
                terms = filter(None, map(bounds.term, window.args.get("partition_by") or ()))
                within = frozenset[Scan]().union(*(term.as_column().scans for term in terms))
                columns = {name: replace(each, scans=each.scans & within) for name, each in columns.items()}
        return columns


def _selected(select: exp.Select, bounds: Bounds, sources: Mapping[str, Columns], unqualified: Columns) -> Columns:
    columns: Columns = {}
    for item in select.expressions if not select.args.get("kind") else ():
        star = item.this if isinstance(item, exp.Column) else item
        if isinstance(star, exp.Star):
            source = sources.get(item.text("table").lower(), {}) if star is not item else unqualified
            gone = {each.alias_or_name.lower() for key in ("except_", "replace") for each in star.args.get(key) or ()}
            columns |= {name: replace(column) for name, column in source.items() if name not in gone}
        elif term := bounds.term(item):
            columns[item.output_name.lower()] = term.as_column()
    return columns


def _merged(left: DayColumn, right: DayColumn | None, side: str) -> DayColumn:
    """The one column that USING, or a set operation, makes of two."""
    right = right or DayColumn()
    spans = {"": left.span & right.span, "LEFT": left.span, "RIGHT": right.span, "FULL": left.span | right.span}
    return DayColumn((left if left.scans else right).type, spans[side], left.scans | right.scans)


def _conjuncts(condition: exp.Expr | None) -> list[exp.Expr]:
    if condition is None:
        return []
    bare = condition.unnest()
    return [part for each in bare.flatten() for part in _conjuncts(each)] if isinstance(bare, exp.And) else [bare]


def _table_names(node: exp.Expr) -> set[str]:
    return {table.name.lower() for table in node.find_all(exp.Table)}


def _inner_queries(node: exp.Expr) -> Iterator[exp.Expr]:
    """The outermost queries, tables and UNNESTs within a node, apart from those of its WITH."""
    kinds = exp.Query | exp.Table | exp.Unnest
    for inner in node.walk(prune=lambda each: each is not node and isinstance(each, kinds | exp.With)):
        if inner is not node and isinstance(inner, kinds):
            yield inner
