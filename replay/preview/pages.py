"""The part of a preview that a grid shows at one time."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from headrace.replay.preview.outcomes import texts
from headrace.replay.preview.preview import Preview
from headrace.replay.preview.profiles import Profile, profile
from headrace.replay.preview.samples import Sample

PAGE_ROWS = 40
PAGE_COLUMNS = 24
CELL_CHARACTERS = 200


@dataclass(frozen=True)
class View:
    #: One of the outcomes, `all`, or `changed` for the rows that the last edit changed.
    rows: str = "all"
    reason: str | None = None
    #: Only the columns whose names hold this.
    search: str = ""
    first_row: int = 0
    first_column: int = 0


@dataclass(frozen=True)
class Row:
    index: int
    outcome: str
    reason: str
    cells: list[str | None]
    #: What each cell that the last edit changed was before, by its place in the row.
    before: dict[int, str | None]
    #: What was sent for the cell that has the row rejected, by its place.
    refused: dict[int, str | None]


@dataclass(frozen=True)
class Page:
    #: The view that was asked for, moved back if it was past the end.
    view: View
    columns: list[Profile]
    rows: list[Row]
    #: How many rows and columns there are on all the view's pages.
    row_count: int
    column_count: int
    #: The messages behind these rows, and the place of each row among their records.
    sample: Sample
    places: list[int]


def page(preview: Preview, view: View, earlier: Preview | None, changed: np.ndarray) -> Page:
    """`changed` marks the records that differ from those of the `earlier` preview."""
    wanted = changed if view.rows == "changed" else (preview.outcomes == view.rows) | (view.rows == "all")
    chosen = np.flatnonzero(wanted & (preview.reason_groups == view.reason) if view.reason else wanted)
    names = matching(preview.values.column_names, view)
    view = replace(
        view,
        first_row=_within(view.first_row, len(chosen), PAGE_ROWS),
        first_column=_within(view.first_column, len(names), PAGE_COLUMNS),
    )
    indexes = chosen[view.first_row :][: PAGE_ROWS if names else 0]
    values = preview.values.select(on_page(names, view))
    old = earlier.values.take(indexes) if earlier and changed.any() else None
    cells, before = cells_of(values.take(indexes)), None if old is None else cells_of(old, values.column_names)
    rows = [
        Row(
            index,
            str(preview.outcomes[index]),
            preview.reason(index),
            row,
            differences(before[n] if before else None, row),
            preview.refused(index, values.column_names),
        )
        for n, (index, row) in enumerate(zip(indexes.tolist(), cells, strict=True))
    ]
    parents = preview.decoded.parents
    behind = np.unique(parents[indexes])
    places = np.searchsorted(np.flatnonzero(np.isin(parents, behind)), indexes).tolist()
    columns = [profile(column, values[column.name].take(chosen)) for column in values.schema]
    return Page(view, columns, rows, len(chosen), len(names), Sample("", preview.sample.messages.take(behind)), places)


def matching(names: list[str], view: View) -> list[str]:
    return [name for name in names if view.search.strip().lower() in name.lower()]


def on_page(names: list[str], view: View) -> list[str]:
    return names[view.first_column :][:PAGE_COLUMNS]


def _within(first: int, count: int, size: int) -> int:
    return max(0, min(first, (count - 1) // size * size))


def cells_of(rows: pa.Table, names: list[str] | None = None) -> list[list[str | None]]:
    columns = [texts(rows, name) for name in (rows.column_names if names is None else names)]
    return [[column[row] and str(column[row])[:CELL_CHARACTERS] for column in columns] for row in range(len(rows))]


def differences(before: list[str | None] | None, cells: list[str | None]) -> dict[int, str | None]:
    return {place: old for place, old in enumerate(before or []) if old != cells[place]}
