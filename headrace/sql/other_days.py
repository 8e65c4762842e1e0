"""Telling whether a report reads any day but its own. It errs towards saying that it does."""

from collections.abc import Collection, Iterator

from sqlglot import exp

from headrace import sql
from headrace.sql.table_references import stored_tables

_DAYS = {"DAY": 1, "WEEK": 7}


def reads_other_days(query: str, tables: Collection[str]) -> bool:
    """Whether the query reads one of these tables, named in lower case, without holding it to @run_date."""
    return any(table.name.lower() in tables and not _held(table) for table in stored_tables(sql.parse(query)))


def days_back(query: str) -> int:
    """The most whole days that the query takes from @run_date to find the earliest day that it reads."""
    most = 0
    for parameter in sql.parse(query).find_all(exp.Parameter):
        earlier = parameter.parent
        if isinstance(earlier, exp.Sub) and earlier.this is parameter:
            amount = earlier.expression
        elif isinstance(earlier, exp.Anonymous) and earlier.name.upper() == "DATE_SUB":
            amount = earlier.expressions[-1]
        else:
            continue
        unit = amount.text("unit").upper() if isinstance(amount, exp.Interval) else "DAY"
        if amount.name.isdigit() and unit in _DAYS and isinstance(earlier.parent, exp.Predicate):
            left_out = isinstance(earlier.parent, exp.GT | exp.LT)
            most = max(most, int(amount.name) * _DAYS[unit] - left_out)
    return most


def _held(source: exp.Expr) -> bool:
    """Whether the SELECT that reads this table or subquery keeps one day of it, or one further out does so."""
    select = source.parent_select
    if select is None or not isinstance(source.parent, exp.From | exp.Join):
        return False
    if any(_is_one_day(one, other, source.alias_or_name) for one, other in _equalities(select)):
        return True
    if "event_date" in (name.name.lower() for name in source.parent.args.get("using") or ()):
        return True
    if select.find(exp.Window):
        return False
    around = select.find_ancestor(exp.Subquery, exp.CTE)
    if isinstance(around, exp.CTE):
        readers = [table for table in select.root().find_all(exp.Table) if table.name.lower() == around.alias.lower()]
        return all(table.find_ancestor(exp.CTE) is not around and _held(table) for table in readers)
    return around is not None and _held(around)


def _equalities(select: exp.Expr) -> Iterator[tuple[exp.Expr, exp.Expr]]:
    """The two sides of each `=` that all rows of the SELECT meet, in both orders."""
    where = select.args.get("where")
    waiting = [where and where.this, *(join.args.get("on") for join in select.args.get("joins") or ())]
    while waiting:
        condition = (part := waiting.pop()) and part.unnest()
        if isinstance(condition, exp.And):
            waiting += [condition.left, condition.right]
        elif isinstance(condition, exp.EQ):
            yield from ((condition.left, condition.right), (condition.right, condition.left))


def _is_one_day(one: exp.Expr, other: exp.Expr, alias: str) -> bool:
    """Whether `one` is the day of the source called `alias`, and `other` is @run_date or another source's day."""
    own = [column for column in one.find_all(exp.Column) if column.table.lower() in ("", alias.lower())]
    plain = not one.find(exp.Add, exp.Sub, exp.Interval) and "TRUNC" not in one.name.upper()
    same_day = isinstance(other, exp.Column) and other.name.lower() == "event_date"
    return bool(own) and plain and (same_day or (isinstance(other, exp.Parameter) and other.name.lower() == "run_date"))
