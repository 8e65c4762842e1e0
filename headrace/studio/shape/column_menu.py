"""What each item on a column's menu does."""

from collections.abc import Callable
from dataclasses import dataclass

from headrace.editing import columns, conditions
from headrace.editing.renaming import in_sql
from headrace.errors import UsageError
from headrace.replay.preview.profiles import Profile
from headrace.studio import editors
from headrace.studio.forms import Field, edit_now, form
from headrace.studio.session import Session

_VERBS: dict[str, Callable[[str, str], str]] = {
    "Keep only": conditions.keep,
    "Filter out": conditions.leave_out,
    "Reject": conditions.reject,
}


@dataclass(frozen=True)
class Item:
    id: str
    label: str
    icon: str
    #: The traits that a column must have for this to be offered. grid.py gives them.
    needs: tuple[str, ...]
    act: Callable[[Session, str], None]


def by_value(session: Session, column: Profile, verb: str, place: int | None) -> None:
    """`place` is among the column's commonest values, or None for null."""
    condition = conditions.equals(column.name, column.type, None if place is None else column.commonest[place][0])
    edit_now(session, lambda text: _VERBS[verb](text, condition))


def _at_once(edit: Callable[..., str], *arguments: str) -> Callable[[Session, str], None]:
    return lambda session, name: edit_now(session, lambda text: edit(text, name, *arguments))


def _settings(*keys: str) -> Callable[[Session, str], None]:
    return lambda session, name: editors.edit_column(session, name, keys)


def _rename(session: Session, name: str) -> None:
    form(session, f"Rename {name}", [Field("Name", name)], lambda text, new: columns.rename(text, name, new.strip()))


def _nulls(session: Session, name: str) -> None:
    def edit(text: str, spelling: str, everywhere: bool = True) -> str:
        return columns.add_null(text, spelling) if everywhere else columns.clean(text, name, "NULLIF", spelling)

    is_text = str(columns.settings(session.file.text, name).get("type")).upper() == "STRING"
    spelling = Field("Text that means null", hint="" if is_text else "It then means null in every column")
    form(session, f"Nulls in {name}", [spelling, *[Field("In every column", False)] * is_text], edit)


def _replace(session: Session, name: str) -> None:
    def edit(text: str, old: str, new: str, is_pattern: bool) -> str:
        if not old:
            raise UsageError("Give the text to find.")
        return columns.clean(text, name, "REGEXP_REPLACE" if is_pattern else "REPLACE", old, new)

    form(
        session,
        f"Replace in {name}",
        [Field("Find"), Field("Replace with"), Field("Find a regular expression", False)],
        edit,
    )


def _split(session: Session, name: str) -> None:
    fields = [Field("Separator"), Field("Parts", "2", [str(count) for count in range(1, columns.SPLIT_PARTS + 1)])]
    form(session, f"Split {name}", fields, lambda text, at, count: columns.split(text, name, at, int(count)))


def _extract(session: Session, name: str) -> None:
    fields = [
        Field("Regular expression", hint=r"The part in brackets is taken, as in #(\d+)"),
        Field("New column", f"{name}_part"),
        Field("Type", "STRING", editors.TYPES),
    ]
    form(session, f"Extract from {name}", fields, lambda text, *given: columns.extract(text, name, *given))


def _rows(session: Session, name: str) -> None:
    def edit(text: str, condition: str, verb: str, reason: str) -> str:
        return conditions.reject(text, condition, reason) if verb == "Reject" else _VERBS[verb](text, condition)

    fields = [
        Field("Rows where", f"{in_sql(name)} ", hint="GoogleSQL, such as fare > 0"),
        Field(
            "What to do with them",
            "Keep only",
            list(_VERBS),
            "Filtered rows are counted; rejected ones are dead letters",
        ),
        Field("Reason, for rejected rows"),
    ]
    form(session, "Keep or reject rows", fields, edit)


_OWN, _PLAIN, _TEXT = ("own",), ("own", "plain"), ("own", "text")
MENU = (
    (
        Item("type", "Type and format…", "category", _OWN, _settings("type", "format")),
        Item("rename", "Rename…", "edit", _OWN, _rename),
        Item("required", "Required", "asterisk", _OWN, _at_once(columns.toggle_required)),
        Item("default", "Default…", "format_color_fill", _PLAIN, _settings("default")),
        Item("nulls", "Nulls…", "check_box_outline_blank", _PLAIN, _nulls),
        Item("remove", "Remove", "delete", _OWN, _at_once(columns.remove)),
    ),
    (
        Item("trim", "Trim spaces", "content_cut", _TEXT, _at_once(columns.clean, "TRIM")),
        Item("lower", "Lower case", "lowercase", _TEXT, _at_once(columns.clean, "LOWER")),
        Item("upper", "Upper case", "uppercase", _TEXT, _at_once(columns.clean, "UPPER")),
        Item("replace", "Replace…", "find_replace", _TEXT, _replace),
        Item("hash", "Hash", "tag", _PLAIN, _at_once(columns.hash_values)),
    ),
    (
        Item("split", "Split…", "call_split", ("text",), _split),
        Item("extract", "Extract…", "regular_expression", ("text",), _extract),
        Item(
            "compute",
            "Compute a column…",
            "function",
            (),
            lambda session, name: editors.compute(session, name, in_sql(name)),
        ),
        Item("rows", "Keep or reject rows…", "filter_alt", (), _rows),
    ),
    (
        Item("key", "Use as key", "key", _PLAIN, _at_once(columns.toggle_role, "key")),
        Item("time", "Use as time", "schedule", ("own", "dated"), _at_once(columns.toggle_role, "time")),
        Item("subject", "Use as subject", "person", ("own", "id"), _at_once(columns.toggle_role, "subject")),
    ),
)
ITEMS = {item.id: item for group in MENU for item in group}
