"""Rebuilding a sealed day, whose stored rows stand for the messages that have expired."""

from datetime import date

from headrace.replay.rebuild.work_tables import WorkTables, absent_from
from headrace.tables import DUPLICATES_SCHEMA, listed


def with_stored(work: WorkTables, day: date, copies: str, away: str) -> tuple[str, str, str]:
    """Tables of a sealed day's copies, of what it turned away and of its losers, with the staged ones added.

    What was kept or counted as a duplicate stands. What was turned away is judged again if it has come again.
    """
    tables, names = work.tables, listed(work.tables.row_schema.names)
    ids = "(SELECT _message_id AS message_id, _publish_time AS publish_time FROM {} AS _headrace_row)".format
    rows, turned_away = (
        f"(SELECT * FROM {tables.warehouse.ref(table)} AS _headrace_record WHERE event_date = DATE '{day}')"
        for table in (tables.daily, tables.rejected)
    )
    losers = work.saved(
        "losers",
        f"SELECT {listed(DUPLICATES_SCHEMA.names)} FROM {tables.warehouse.ref(tables.duplicates)} AS _loser "
        f"WHERE event_date = DATE '{day}'",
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
