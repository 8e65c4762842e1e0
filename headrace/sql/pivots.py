"""PIVOT and UNPIVOT, written as plain queries. DuckDB's own name their columns otherwise, and treat NULL otherwise."""

from collections.abc import Sequence

from sqlglot import exp

from headrace import schema, sql
from headrace.sql import grammar


def as_query(pivot: exp.Expr, source: str, columns: Sequence[str]) -> exp.Expr:
    """A SELECT that gives the same rows from the table called `source`, which has these columns."""
    if len(pivot.args["fields"]) != 1 or pivot.args.get("group"):
        raise grammar.unsupported(grammar.shown(pivot))
    [choices] = pivot.args["fields"]
    if pivot.args.get("unpivot"):
        return _unpivoted(pivot, choices, source, columns)
    used = {part.name.lower() for column in pivot.find_all(exp.Column) for part in column.parts}
    kept = [_column(name) for name in columns if name.lower() not in used]
    made = [
        exp.alias_(
            _only_where(aggregate.unalias(), choices.this, choice.unalias()), _name(aggregate, choice), quoted=True
        )
        for choice in choices.expressions
        for aggregate in pivot.expressions
    ]
    query = exp.Select(expressions=kept + made).from_(exp.table_(source), copy=False)
    return query.group_by(*(exp.Literal.number(n + 1) for n in range(len(kept))), copy=False) if kept else query


def _only_where(aggregate: exp.Expr, key: exp.Expr, choice: exp.Expr) -> exp.Expr:
    """The other rows become NULL, which these aggregates pass over."""
    call = aggregate.copy()
    if not isinstance(call, exp.Anonymous) or len(call.expressions) != 1 or call.name.upper().startswith("ARRAY"):
        raise grammar.unsupported(f"{grammar.shown(aggregate)} in a PIVOT")
    argument = call.expressions[0]
    argument = argument.expressions[0] if isinstance(argument, exp.Distinct) else argument
    value = exp.Literal.number(1) if isinstance(argument, exp.Star) else argument.copy()
    argument.replace(
        exp.If(this=exp.NullSafeEQ(this=key.copy(), expression=choice.copy()), true=value, false=exp.Null())
    )
    return call


def _name(aggregate: exp.Expr, choice: exp.Expr) -> str:
    name = choice.alias or ("NULL" if isinstance(choice, exp.Null) else choice.name)
    if not choice.alias and isinstance(choice, exp.Literal) and choice.is_int:
        name = name if aggregate.alias else f"_{name}"
    elif not choice.alias and not (isinstance(choice, exp.Literal | exp.Null) and name.isidentifier()):
        raise grammar.unsupported(f"{grammar.shown(choice)} in a PIVOT, with no name after AS,")
    return f"{aggregate.alias}_{name}" if aggregate.alias else name


def _unpivoted(pivot: exp.Expr, choices: exp.Expr, source: str, columns: Sequence[str]) -> exp.Expr:
    taken = [choice.unalias() for choice in choices.expressions]
    if not all(isinstance(each, exp.Column) for each in taken):
        raise grammar.unsupported("an UNPIVOT of several columns at once")
    value, label = schema.quoted(pivot.expressions[0].name), schema.quoted(choices.this.name)
    labels = (choice.args.get("alias") or exp.Literal.string(choice.name) for choice in choices.expressions)
    rows = ", ".join(
        f"STRUCT({source}.{schema.quoted(column.name)} AS v, {text.sql('bigquery')} AS n)"
        for column, text in zip(taken, labels, strict=True)
    )
    gone = {column.name.lower() for column in taken}
    kept = "".join(f"{source}.{schema.quoted(name)}, " for name in columns if name.lower() not in gone)
    where = "" if pivot.args.get("include_nulls") else "WHERE _pair.v IS NOT NULL"
    return sql.parse(
        f"SELECT {kept}_pair.v AS {value}, _pair.n AS {label} FROM {source}, UNNEST([{rows}]) _pair {where}"
    )


def _column(name: str) -> exp.Expr:
    return exp.column(name, quoted=True)
