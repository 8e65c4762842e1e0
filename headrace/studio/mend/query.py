"""A SQL page, with a chart and a download."""

from functools import partial

import pyarrow as pa
from nicegui import ui
from sqlglot import exp

from headrace import display
from headrace.api.results import Exported
from headrace.editing.outline import value_at
from headrace.errors import QueryError, UsageError
from headrace.sql import parse, subquery
from headrace.studio import parts
from headrace.studio.forms import Field
from headrace.studio.mend.asking import ask, remembered
from headrace.studio.run import actions
from headrace.studio.session import Session

ROWS_SHOWN = 1_000
SERIES_SHOWN = 4
_COLOURS = ["#1690a6", "#d9a21b", "#8a6fd1", "#d0685c"]
_GREY = "#8391a1"


def query(session: Session) -> None:
    def run() -> None:
        task = session.task("Run the statement", "query", sql.value)
        try:
            statement = parse(sql.value)
        except QueryError as error:
            with place.clear():
                parts.say("bad", f"The query failed: {error}")
            return
        if isinstance(statement, exp.Query):
            bounded = sql.value if statement.args.get("limit") else f"{subquery(sql.value)[2:-1]}LIMIT {ROWS_SHOWN + 1}"
            task.work = partial(session.pipeline.query, bounded)
            ask(session, place, task, partial(_show, session, sql.value))
        else:
            actions.confirm(session, task, "This is not a SELECT, so it may change or delete published data.")

    parts.heading("SQL", "GoogleSQL over the pipeline's tables, reports and views.")
    sql = remembered(session, "sql", Field("Query", _first_query(session), code=True))
    sql.on("keydown.ctrl.enter", run).on("keydown.meta.enter", run)
    with parts.box("line"):
        parts.button("Run", run, "play_arrow", "primary")
        parts.text("or Ctrl+Enter", "muted")
    place = parts.box()
    if session.typed.pop("run", None):
        run()


def _first_query(session: Session) -> str:
    try:
        name = value_at(session.file.saved, "name")
    except UsageError:
        return ""
    return f"SELECT event_date, COUNT(*) AS events\nFROM {name}\nGROUP BY event_date ORDER BY event_date"


def _show(session: Session, sql: str, rows: pa.Table) -> None:
    def download(suffix: str) -> None:
        task = session.task("Writing every row", "query", sql, output=session.scratch_path(f"result.{suffix}"))
        task.command = None
        ask(session, writing, task, send)

    def send(written: Exported) -> None:
        ui.download.file(written.output)

    with parts.box("line"):
        more = len(rows) > ROWS_SHOWN
        parts.text(f"The first {ROWS_SHOWN:,} rows" if more else display.counted(len(rows), "row"), "title grow")
        for suffix, label in ("csv", "CSV"), ("jsonl", "JSON Lines"), ("parquet", "Parquet"):
            parts.button(label, partial(download, suffix), "download")
    writing = parts.box()
    _chart(rows[:ROWS_SHOWN])
    parts.arrow_table(rows[:ROWS_SHOWN])


def _chart(rows: pa.Table) -> None:
    """The first column runs along the bottom, and each later column of numbers is a series."""
    is_number = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    names = [each.name for each in list(rows.schema)[1:] if any(test(each.type) for test in is_number)]
    if len(rows) < 2 or not names:
        return
    kind = "line" if pa.types.is_temporal(rows.schema[0].type) and len(rows) > 31 else "bar"
    series = [
        {"name": name, "type": kind, "barMaxWidth": 48, "data": rows[name].cast(pa.float64(), False).to_pylist()}
        for name in names[:SERIES_SHOWN]
    ]
    options = {
        "animation": False,
        "color": _COLOURS,
        "aria": {"enabled": True},
        "grid": {"left": 8, "right": 8, "top": 36, "bottom": 4},
        "legend": {"top": 0, "textStyle": {"color": _GREY}},
        # This tooltip is drawn on the canvas, so the values in it cannot be taken for markup.
        "tooltip": {"trigger": "axis", "renderMode": "richText"},
        "xAxis": {"data": [display.cell(value)[:40] for value in rows[0].to_pylist()], "axisLabel": {"color": _GREY}},
        "yAxis": {"axisLabel": {"color": _GREY}, "splitLine": {"lineStyle": {"color": f"{_GREY}33"}}},
        "series": series,
    }
    with parts.box("card"):
        ui.echart(options).classes("chart")
