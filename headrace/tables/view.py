"""The SQL of the view, which shows each event once, and the one query that chooses among an event's copies."""

from collections.abc import Iterable, Mapping

from headrace.schema import quoted
from headrace.tables.definitions import GENERATION, Tables, listed

#: Where queries are billed, the view compares streamed rows with the published rows of only this many days.
RECENT_DAYS = 7


def ranking_columns(tables: Tables) -> list[str]:
    """All that `winners` reads of a row."""
    return ["event_date", "_key", "_message_id", "_publish_time", *filter(None, [tables.spec.keep.latest])]


def winners(tables: Tables, source: str, columns: Iterable[str], across_days: bool = False) -> str:
    """One row for each event in `source`. Unless `across_days`, a filter on event_date can prune what this reads."""
    first = f"ROW_NUMBER() OVER ({_ranking(tables, across_days)}) = 1"
    return f"SELECT {listed(columns)} FROM {source} AS _headrace_copy WHERE TRUE\nQUALIFY {first}"


def beaten(tables: Tables, source: str, columns: Iterable[str]) -> str:
    """The rows of `source` that lose to a copy on another day."""
    elsewhere = f"FIRST_VALUE(event_date) OVER ({_ranking(tables, True)}) != event_date"
    return f"SELECT {listed(columns)} FROM {source} AS _headrace_copy WHERE TRUE\nQUALIFY {elsewhere}"


def without(source: str, columns: Iterable[str], events: str) -> str:
    """The rows of `source`, less those that have the day and key of a row of `events`."""
    return f"SELECT {listed(columns)} FROM {source} AS _headrace_row WHERE NOT {is_among(events)}"


def is_among(events: str) -> str:
    """A condition that `_headrace_row` has the day and key of a row of `events`."""
    return f"""EXISTS (SELECT 1 FROM {events} AS _headrace_other
  WHERE _headrace_other._key = _headrace_row._key AND _headrace_other.event_date = _headrace_row.event_date)"""


def _ranking(tables: Tables, across_days: bool) -> str:
    """The window in which the best copy of each event comes first."""
    keep = tables.spec.keep
    order = [f"{quoted(keep.latest)} DESC NULLS LAST"] if keep.latest else []
    # Ids are compared by length first, so that numbers sort as numbers.
    order += [each + " DESC" * keep.last for each in ("_publish_time", "LENGTH(_message_id)", "_message_id")]
    event, tie = ("_key", ["event_date"]) if across_days else ("event_date, _key", [])
    return f"PARTITION BY {event} ORDER BY {', '.join(order + tie)}"


def shown(tables: Tables, columns: Iterable[str], computed: Mapping[str, str] | None = None, days: str = "TRUE") -> str:
    """What readers see: each day's winners, less those that a streamed copy on another day beats, or is beaten by.

    `computed` names further columns, each with SQL over a stored row, which are worked out before the ranking.
    `days` is a condition on `event_date`, which is put on every table that the rows come from.
    """
    columns = list(columns)
    if not tables.spans_days:
        return _of_each_day(tables, columns, computed or {}, days)
    rows = _of_each_day(tables, list(dict.fromkeys([*columns, "event_date", "_key"])), computed or {}, days)
    return without(f"({rows})", columns, beaten_while_streamed(tables))


def beaten_while_streamed(tables: Tables) -> str:
    """A subquery of the day and key of each row that loses to another day's, where one of the two is not published.

    `_daily` has each key once, so only the keys in `_live` are ranked.
    """
    names, ref = ranking_columns(tables), tables.warehouse.ref
    recent = f"event_date >= DATE_SUB(CURRENT_DATE(), INTERVAL {RECENT_DAYS} DAY)" if tables.is_billed else "TRUE"
    live = f"{ref(tables.live)} AS _headrace_live WHERE _epoch = '{tables.epoch}'"
    streamed = f"event_date IN (SELECT event_date FROM {live})"
    rivals = f"""(SELECT {listed(names)} FROM {_standing(tables, names, {}, "TRUE", recent)} AS _headrace_streamed
  UNION ALL SELECT {listed(names)} FROM {ref(tables.daily)} AS _headrace_daily
  WHERE {recent} AND NOT {streamed} AND _key IN (SELECT _key FROM {live}))"""
    return f"({beaten(tables, rivals, ['event_date', '_key'])})"


def _of_each_day(tables: Tables, columns: list[str], computed: Mapping[str, str], days: str) -> str:
    """A day with no rows in `_live` is its published rows. Only the other days are ranked."""
    ref, names = tables.warehouse.ref, list(dict.fromkeys([*columns, *ranking_columns(tables)]))
    live = f"SELECT event_date FROM {ref(tables.live)} AS _headrace_live WHERE _epoch = '{tables.epoch}' AND {days}"
    return (
        f"SELECT {_selected(columns, computed)} FROM {ref(tables.daily)} AS _headrace_daily "
        f"WHERE {days} AND NOT event_date IN ({live})\nUNION ALL\n"
        + winners(tables, _standing(tables, names, computed, days), columns)
    )


def _selected(names: Iterable[str], computed: Mapping[str, str]) -> str:
    return ", ".join(f"{computed[name]} AS {quoted(name)}" if name in computed else quoted(name) for name in names)


def _standing(tables: Tables, names: list[str], computed: Mapping[str, str], days: str, recent: str = "TRUE") -> str:
    """A subquery of the rows that are left once each message of the streamed days has one verdict.

    A message can be judged several times, by the stream and by the day's published run, under different plans. It
    is recognised by its id and publish time, which no plan changes. The verdict with the highest standing holds:

    - What the run kept, or counted as a duplicate, stands.
    - What the run rejected, filtered or left to another day stands, unless the stream has accepted it under a
      later plan.
    - Among the stream's own rows, the one from the latest plan stands.

    `recent` is a further condition on the days that are read from `_daily`.
    """
    ref, every, row = tables.warehouse.ref, listed(names), _selected(names, computed)
    live = f"{ref(tables.live)} AS _headrace_live WHERE _epoch = '{tables.epoch}' AND {days}"
    streamed = f"event_date IN (SELECT event_date FROM {live})"
    known = {"event_date": "_message.event_date", "_message_id": "message_id", "_publish_time": "publish_time"}
    no_row = ", ".join(known.get(name, "NULL") for name in names)
    final, record, wanted = 2**62, "event_date, message_id, publish_time", f"WHERE {days} AND {streamed}"
    verdicts = f"""(
  SELECT {row}, {final} AS _headrace_standing FROM {ref(tables.daily)} AS _headrace_daily {wanted} AND {recent}
  UNION ALL
  SELECT {row}, 2 * COALESCE({GENERATION}, 0) FROM {live}
  UNION ALL
  SELECT {no_row}, IF(provisional, 2 * COALESCE(_run.generation, 0) + 1, {final}) FROM (
    SELECT {record}, TRUE AS provisional FROM {ref(tables.rejected)} AS _rejected {wanted}
    UNION ALL SELECT {record}, elsewhere FROM {ref(tables.duplicates)} AS _duplicate {wanted}
  ) AS _message
  LEFT JOIN (
    SELECT event_date, generation FROM {ref(tables.runs)} WHERE {days} AND is_current AND epoch = '{tables.epoch}'
  ) AS _run ON _run.event_date = _message.event_date
)"""
    best = (
        f"SELECT {every} FROM {verdicts} AS _headrace_verdict WHERE TRUE QUALIFY ROW_NUMBER() OVER "
        "(PARTITION BY event_date, _message_id, _publish_time ORDER BY _headrace_standing DESC) = 1"
    )
    return f"(SELECT {every} FROM ({best}) AS _headrace_best WHERE _key IS NOT NULL)"


def define(tables: Tables) -> None:
    """Create or replace the view, and the function that gives a range of its days."""
    tables.warehouse.ensure_view(tables.view, shown(tables, tables.visible))
    first, last = bounds = ("_headrace_first_day", "_headrace_last_day")
    days = shown(tables, tables.visible, days=f"event_date BETWEEN {first} AND {last}")
    tables.warehouse.ensure_table_function(f"{tables.spec.name}__days", bounds, days)
