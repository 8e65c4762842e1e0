"""Rebuilding a sealed day, whose stored rows stand for the messages that have expired."""

from datetime import date

from headrace.replay.rebuild.work_tables import WorkTables, absent_from
from headrace.schema import quoted
from headrace.tables.definitions import DUPLICATES_SCHEMA, Tables, listed


def with_stored(work: WorkTables, day: date, copies: str, away: str) -> tuple[str, str, str]:
    """Tables of a sealed day's copies, of what it turned away and of its losers, with the staged ones added.

    What was kept or counted as a duplicate stands, but a row that lost to another day's is ranked anew. What was turned
    away is judged again if it has come again.
    """
    tables, names = work.tables, listed(work.tables.row_schema.names)
    ids = "(SELECT _message_id AS message_id, _publish_time AS publish_time FROM {} AS _headrace_row)".format
    kept, beaten, turned_away = (
        f"(SELECT * FROM {tables.warehouse.ref(table)} AS _headrace_record WHERE event_date = DATE '{day}')"
        for table in (tables.daily, tables.beaten, tables.rejected)
    )
    rows = f"(SELECT {names} FROM {kept} AS _headrace_row UNION ALL SELECT {names} FROM {beaten} AS _headrace_row)"
    losers = work.saved(
        "stored_losers",
        f"SELECT {listed(DUPLICATES_SCHEMA.names)} FROM {tables.warehouse.ref(tables.duplicates)} AS _headrace_record "
        f"WHERE event_date = DATE '{day}' AND {absent_from(ids(beaten))}",
    )
    standing = f"({ids(rows)} UNION ALL (SELECT message_id, publish_time FROM {losers} AS _loser WHERE NOT elsewhere))"
    all_copies = work.saved(
        "all_copies",
        f"SELECT {names} FROM {copies} AS _headrace_record WHERE {absent_from(standing, prefix='_')} "
        f"UNION ALL SELECT {names} FROM {rows} AS _headrace_stored",
    )
    all_away = work.saved(
        "all_away",
        f"SELECT * FROM {away} AS _headrace_record WHERE {absent_from(standing)} UNION ALL "
        f"SELECT * FROM {turned_away} AS _headrace_record WHERE {absent_from(away)} AND {absent_from(ids(copies))}",
    )
    return all_copies, all_away, losers


def beaten_rows(tables: Tables, day: date) -> int:
    sql = f"SELECT COUNT(*) AS n FROM {tables.warehouse.ref(tables.beaten)} WHERE event_date = @day"
    return int(tables.warehouse.query(sql, {"day": day})["n"][0].as_py())


def with_removed_columns(work: WorkTables, day: date, rows: str, columns: list[str]) -> tuple[str, list[str]]:
    """A sealed day's new rows and their columns, with what the stored rows have in columns that have left the spec.

    No replay could fill those in again if the columns came back.
    """
    warehouse, daily, present = work.tables.warehouse, work.tables.daily, {name.lower() for name in columns}
    removed = [field.name for field in warehouse.schema(daily) or () if field.name.lower() not in present]
    if not removed:
        return rows, columns
    selected = [f"_headrace_new.{quoted(name)}" for name in columns]
    selected += [f"_headrace_stored.{quoted(name)}" for name in removed]
    sql = f"""SELECT {", ".join(selected)} FROM {rows} AS _headrace_new
        LEFT JOIN (SELECT * FROM {warehouse.ref(daily)} AS _headrace_row WHERE event_date = DATE '{day}')
          AS _headrace_stored
        ON _headrace_stored._message_id = _headrace_new._message_id
          AND _headrace_stored._publish_time = _headrace_new._publish_time"""
    return work.saved("with_removed", sql), [*columns, *removed]
