"""The grid's element, and what grid.js is given to draw."""

import json
from typing import Any

from nicegui import ui

from headrace.editing import columns
from headrace.replay.preview.pages import CELL_CHARACTERS, Page
from headrace.replay.preview.profiles import Profile
from headrace.spec.columns import NUMBER_TYPES, TIME_TYPES
from headrace.studio.shape.column_menu import MENU


class Grid(ui.element, component="grid.js"):
    def __init__(self) -> None:
        super().__init__()
        self.props["menu"] = [
            [{"id": item.id, "label": item.label, "icon": item.icon, "needs": list(item.needs)} for item in group]
            for group in MENU
        ]
        self.props["content"] = json.dumps({"columns": [], "rows": []})

    def show(self, page: Page, text: str, changed: dict[str, int]) -> None:
        """The page goes as one text, since NiceGUI and Vue would each watch every one of its values for changes."""
        headers = [_header(column, columns.roles(text, column.name), column.name in changed) for column in page.columns]
        explain = page.view.rows in ("duplicates", "rejected", "filtered")
        content = json.dumps({"columns": headers, "rows": list(map(vars, page.rows)), "explain": explain})
        if content != self.props["content"]:
            self.props["content"] = content


def _header(column: Profile, roles: list[str], changed: bool) -> dict[str, Any]:
    def share(place: int | None, value: str, count: int) -> dict[str, Any]:
        shown = value[:CELL_CHARACTERS] or "(empty)"
        return {"place": place, "shown": shown, "count": f"{count:,}", "share": 100 * count / column.rows}

    commonest = [share(place, *each) for place, each in enumerate(column.commonest)]
    width = len("YYYY-MM-DD") if column.type in TIME_TYPES else 40
    ends = dict.fromkeys(end[:width] for end in (column.lowest, column.highest) if end is not None)
    traits = {
        "own": "joined" not in roles,
        "plain": column.type not in ("ARRAY", "RECORD", "JSON"),
        "text": column.type == "STRING",
        "dated": column.type in TIME_TYPES,
        "id": column.type in ("STRING", "INT64"),
    }
    distinct = "" if column.distinct is None else f", {column.distinct:,} distinct"
    return {
        "name": column.name,
        "type": column.type,
        "roles": roles,
        "traits": [name for name, holds in traits.items() if holds],
        "changed": changed,
        "numeric": column.type in NUMBER_TYPES,
        "nulls": f"{column.nulls:,} null" if column.nulls else "",
        "filled": 100 - 100 * column.nulls / (column.rows or 1),
        "summary": f"{column.rows:,} rows, {column.nulls:,} null{distinct}",
        "range": " … ".join(ends),
        "commonest": commonest,
        "choices": commonest + ([share(None, "null", column.nulls)] if column.nulls else []),
    }
