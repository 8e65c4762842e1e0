"""Edits that keep, filter or reject rows."""

from headrace.editing import splicing
from headrace.editing.columns import literal
from headrace.editing.outline import value_at
from headrace.editing.renaming import in_sql
from headrace.errors import UsageError
from headrace.spec.columns import NUMBER_TYPES


def equals(name: str, kind: str, value: str | None) -> str:
    """The condition that a column has this value, given as the grid shows it."""
    if value is None:
        return f"{in_sql(name)} IS NULL"
    if kind == "BYTES":
        return f"{in_sql(name)} = FROM_BASE64({literal(value)})"
    if kind == "BOOL" or (kind in NUMBER_TYPES and kind != "NUMERIC"):
        return f"{in_sql(name)} = {value}"
    return f"{in_sql(name)} = {'' if kind == 'STRING' else f'{kind} '}{literal(value)}"


def keep(text: str, condition: str) -> str:
    """Filter out every other row."""
    earlier = value_at(text, "where")
    both = f"{_enclosed(earlier)} AND {_enclosed(condition)}" if earlier else _given(condition)
    return splicing.put(text, ("where",), both, "columns")


def leave_out(text: str, condition: str) -> str:
    return keep(text, _untrue(condition))


def reject(text: str, condition: str, reason: str = "") -> str:
    """Make dead letters of the rows that meet the condition."""
    reason = reason or " ".join(condition.split())
    if value_at(text, "rules", reason) is not None:
        raise UsageError(f"There is already a rule with the reason {reason!r}. Give another.")
    return splicing.put(text, ("rules", reason), _untrue(condition))


def _untrue(condition: str) -> str:
    """A plain NOT would also turn away the rows for which the condition is null."""
    return f"{_enclosed(condition)} IS NOT TRUE"


def _enclosed(condition: str) -> str:
    """The line break ends any comment in it."""
    return f"({_given(condition)}\n)" if "--" in condition or "#" in condition else f"({_given(condition)})"


def _given(condition: str) -> str:
    if not condition.strip():
        raise UsageError("Give a condition, such as fare > 0.")
    return condition.strip()
