"""Translating whole statements, and so those that define or change a table."""

from collections.abc import Sequence
from typing import Any

from sqlglot import exp

from headrace.errors import QueryError
from headrace.sql import duck, grammar, values
from headrace.sql.queries import Translator, stored_name
from headrace.sql.scope import Scope
from headrace.sql.values import Type, Value

STATEMENTS = (
    *(exp.Query, exp.Insert, exp.Update, exp.Delete, exp.Merge),
    *(exp.Create, exp.Drop, exp.Alter, exp.TruncateTable),
)


class Statements(Translator):
    def statement(self, tree: Any) -> str:
        """DuckDB's SQL for a parsed statement, which is used up."""
        scope = Scope()
        if isinstance(tree, exp.Delete) and not tree.this:  # Its FROM is optional.
            tree.set("this", tree.args.pop("tables")[0])
        if isinstance(tree, exp.Query):
            self.query(tree, scope)
        elif isinstance(tree, exp.Update | exp.Delete | exp.Merge):
            self._change(tree, scope)
        elif isinstance(tree, exp.Insert):
            self._insert(tree, scope)
        else:
            self._define(tree, scope)
        return duck.generated(tree)

    def _define(self, tree: exp.Expr, scope: Scope) -> None:
        if query := tree.args.get("expression"):
            names = [name.lower() for name, _ in self.query(query, scope) or ()]
            if twice := [name for name in names if names.count(name) > 1]:
                raise QueryError(f"the query has two columns called {twice[0]}. Rename one with AS, or leave it out.")
        for node in list(tree.walk(prune=lambda node: isinstance(node, exp.Query))):
            if isinstance(node, exp.Table):
                stored_name(node)
            elif isinstance(node, exp.DefaultColumnConstraint):
                node.set("this", exp.Var(this=self.value(node.this, scope).sql))
            elif isinstance(node, exp.DataType) and not (node.expressions or node.find_ancestor(exp.Cast)):
                # DuckDB's INT has 32 bits, and its NUMERIC three decimals.
                if not (kind := values.of_node(node)).known:
                    raise grammar.unsupported(f"a column of type {node.sql('bigquery')}")
                node.replace(exp.DataType.build(kind.duckdb, dialect="duckdb"))

    def _insert(self, tree: exp.Insert, scope: Scope) -> None:
        named = isinstance(tree.this, exp.Schema)
        self._source(tree.this.this if named else tree.this, table := Scope())
        wanted = self._types(tree.this.expressions if named else None, table)
        if isinstance(tree.expression, exp.Values):
            for row in tree.expression.expressions:
                self._assign(row.expressions, wanted, scope)
        elif isinstance(tree.expression, exp.Query):
            self.query(tree.expression, scope)
            for value, kind in zip(self.selected(tree.expression), wanted, strict=False):
                _check_fits(value, kind)
        else:
            raise grammar.refusal("an INSERT without VALUES or a query")

    def _change(self, tree: exp.Expr, scope: Scope) -> None:
        self._source(tree.this, scope)
        table = Scope(sources=list(scope.sources))
        for other in filter(None, (tree.args.get("using"), tree.args.get("from_"))):
            self._source(other.this if isinstance(other, exp.From) else other, scope)
        conditions = [tree.args.get("on"), *(clause.this for clause in [tree.args.get("where")] if clause)]
        steps = [tree]
        for when in tree.args["whens"].expressions if isinstance(tree, exp.Merge) else ():
            conditions.append(when.args.get("condition"))
            steps.append(when.args["then"])
        for step in steps:
            if isinstance(step, exp.Update):
                wanted = [self.value(each.this, table).type for each in step.expressions]
                self._assign([each.expression for each in step.expressions], wanted, scope)
            elif isinstance(step, exp.Insert) and step.expression:
                wanted = self._types(step.this.expressions if step.this else None, table)
                self._assign(step.expression.expressions, wanted, Scope(sources=scope.sources[1:]))
        for condition in filter(None, conditions):
            condition.replace(exp.Var(this=self.condition(condition, scope)))

    def _types(self, columns: Sequence[exp.Expr] | None, table: Scope) -> list[Type]:
        """Of these columns of a table, or of all."""
        if columns is None:
            return [value.type for _, value in table.sources[0].columns.values()]
        return [self._column([each.name], table).type for each in columns]

    def _assign(self, nodes: Sequence[exp.Expr], wanted: Sequence[Type], scope: Scope) -> None:
        if len(nodes) != len(wanted):
            raise grammar.refusal(f"{len(nodes)} values for {len(wanted)} columns")
        for node, kind in zip(list(nodes), wanted, strict=True):
            if not (isinstance(node, exp.Var | exp.Column) and node.sql().upper() == "DEFAULT"):
                _check_fits(value := self.value(node, scope), kind)
                node.replace(exp.Var(this=self.convert(value, kind).sql))


def _check_fits(value: Value, column: Type) -> None:
    if values.cost(value, column) is None:
        raise grammar.refusal(f"a value of type {value.type} for a column of type {column}", "Use a CAST.")
