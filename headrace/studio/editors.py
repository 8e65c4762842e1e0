"""The dialog that edits each kind of step. The list of steps, the column menus and the canvas all open these."""

from collections.abc import Callable
from functools import partial
from typing import Any, get_args

from headrace.editing import columns, joins, splicing, steps
from headrace.editing.outline import KeyPath, value_at
from headrace.spec.columns import Type
from headrace.studio.forms import Field, form
from headrace.studio.session import Session

TYPES = [name for name in get_args(Type) if name != "RECORD"]
Above = Callable[[], object] | None

#: For each section of named SQL: what one entry is called, the label of its name, and that of its SQL.
_NAMED: dict[KeyPath, tuple[str, str, str]] = {
    ("rules",): ("rule", "Reason for rejecting a row", "Condition that every row must meet"),
    ("checks", "sql"): ("check", "Name", "Query; the day is held if it returns a row"),
    ("reports",): ("report", "Table", "Query, for the day @run_date"),
    ("views",): ("view", "Name", "Query"),
}
_COLUMN_TEXTS = {
    "format": ("Format", "Such as %d/%m/%Y, epoch_ms or decimal_comma. Give several, one on each line."),
    "from": ("Read from", "A field's name or path. With several lines, the first that is present wins."),
    "default": ("Default", "Its value where the field is absent or null"),
    "expr": ("Expression", "GoogleSQL over its own value and the columns above it"),
}


def edit_step(session: Session, path: KeyPath, above: Above = None) -> None:
    value = value_at(session.file.text, *path)
    if path[0] == "columns" and len(path) == 2 and value:
        edit_column(session, str(path[1]))
    elif path[:-1] in _NAMED and isinstance(value, str):
        edit_named(session, path[:-1], str(path[-1]), above)
    elif path[0] == "lookups" and (simple := joins.simple_parts(value)):
        fields = [
            Field("Our column", simple.column, list(value_at(session.file.text, "columns") or ())),
            Field("Matches their field", simple.field),
            Field("Fields to take", "\n".join(simple.take), hint="One on each line", code=True),
            Field("Reject the rows that have no match", simple.reject),
        ]
        form(session, f"Join: {path[-1]}", fields, partial(_change_join, str(path[-1])), above)
    elif path == ("where",):
        condition = Field("Condition for keeping a row", str(value or ""), hint="Other rows are filtered", code=True)
        form(session, "Filter", [condition], lambda text, new: _put_or_remove(text, path, new), above)
    else:
        field = Field("YAML", steps.as_yaml(value), code=True)
        form(session, ".".join(map(str, path)), [field], lambda text, new: steps.put_yaml(text, path, new), above)


def edit_column(session: Session, name: str, keys: tuple[str, ...] = ("type", *_COLUMN_TEXTS)) -> None:
    def edit(text: str, *values: str) -> str:
        typed = {key: value for key, value, field in zip(keys, values, fields, strict=True) if value != field.value}
        return columns.change(text, name, {key: _setting(key, value) for key, value in typed.items()})

    now = columns.settings(session.file.text, name)
    fields = [_column_field(key, now.get(key) or "") for key in keys]
    form(session, f"Column {name}", fields, edit)


def _column_field(key: str, value: Any) -> Field:
    if key == "type":
        return Field("Type", str(value).upper(), TYPES)
    label, hint = _COLUMN_TEXTS[key]
    return Field(
        label, "\n".join(map(str, value)) if isinstance(value, list) else str(value), (), hint, key != "default"
    )


def _setting(key: str, typed: str) -> Any:
    lines = [line for line in typed.splitlines() if line.strip()]
    if key in ("format", "from") and lines:
        return lines if len(lines) > 1 else lines[0]
    return typed if lines else None


def edit_named(session: Session, section: KeyPath, name: str | None = None, above: Above = None) -> None:
    """With no name, this adds one."""
    noun, name_label, sql_label = _NAMED[section]
    table, text = value_at(session.file.text, "name"), session.file.text
    example = {
        "check": f"SELECT * FROM {table}_daily\nWHERE event_date = @run_date AND FALSE\n",
        "report": f"SELECT COUNT(*) AS events\nFROM {table}_daily WHERE event_date = @run_date\n",
        "view": f"SELECT * FROM {table}",
    }
    written = value_at(text, *section, name) if name else example.get(noun, "")
    form(
        session,
        f"{noun.capitalize()}: {name}" if name else f"New {noun}",
        [Field(name_label, name or ""), Field(sql_label, written, code=True)],
        lambda text, new_name, sql: steps.put_named(text, section, name, new_name.strip(), sql),
        above,
    )


def compute(session: Session, after: str | None = None, start: str = "") -> None:
    fields = [
        Field("New column"),
        Field("Type", "STRING", TYPES),
        Field("Expression", start, (), "GoogleSQL over the other columns", True),
    ]
    form(
        session,
        "Compute a column",
        fields,
        lambda text, name, kind, sql: columns.add_computed(text, name.strip(), kind, sql.strip(), after),
    )


def _change_join(name: str, text: str, column: str, field: str, take: str, reject: bool) -> str:
    return joins.change(text, name, joins.Join(column, field, list(filter(None, take.splitlines())), reject))


def _put_or_remove(text: str, path: KeyPath, value: str) -> str:
    return splicing.put(text, path, value) if value.strip() else splicing.remove(text, path)
