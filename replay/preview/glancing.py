"""Bringing just the cells on the screen up to date, which is quick however large the sample or the spec."""

from dataclasses import replace

from headrace.decode.sameness import inputs_of
from headrace.replay.preview import pages
from headrace.replay.preview.pages import Page, View
from headrace.replay.preview.preview import Preview
from headrace.replay.preview.profiles import profile
from headrace.spec import Spec
from headrace.spec.model import Keep


def narrowed(spec: Spec, view: View) -> tuple[Spec, list[str]]:
    """A spec that reads only what the view's columns need and judges no row, and the names of those columns."""
    taken = [name for lookup in spec.lookups.values() for name in lookup.take]
    names = pages.on_page(pages.matching([*spec.columns, *taken], view), view)
    matched = [name for lookup in spec.lookups.values() for name in lookup.match]
    needed = {next(iter(spec.columns)), *(each for name in (*names, *matched) for each in inputs_of(spec, name))}
    columns = {name: column for name, column in spec.columns.items() if name in needed}
    unjudged: dict[str, object] = {"key": [], "time": None, "keep": Keep(), "where": None, "rules": {}}
    return spec.model_copy(update={"columns": columns, **unjudged}), names


def redrawn(old: Page, preview: Preview, names: list[str]) -> Page:
    """`preview` is of `old.sample` under the narrowed spec. The profiles and each row's outcome stay as they were."""
    if not names or len(preview.values) <= max(old.places, default=0):
        return old
    values = preview.values.select(names).take(old.places)
    known = {column.name: place for place, column in enumerate(old.columns)}
    rows = []
    for row, cells in zip(old.rows, pages.cells_of(values), strict=True):
        before = [row.cells[known[name]] if name in known else None for name in names]
        refused = row.refused if names == list(known) else {}
        rows.append(replace(row, cells=cells, before=pages.differences(before, cells), refused=refused))
    empty = [profile(column, values[column.name][:0]) for column in values.schema]
    columns = [replace(old.columns[known[each.name]], type=each.type) if each.name in known else each for each in empty]
    return replace(old, columns=columns, rows=rows)
