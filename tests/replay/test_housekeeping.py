from collections import Counter
from datetime import UTC, date, datetime, timedelta

import pytest

from headrace import timed_names
from headrace.archive import epoch
from headrace.services import clients
from headrace.tables.startup import prepare
from tests.replay.helpers import (
    SPEC,
    STORE,
    WAREHOUSE,
    archive_objects,
    contents,
    ids,
    killed,
    sales,
    streamed,
    summary,
)
from tests.support.decoding import archive, messages_of

pytestmark = pytest.mark.long


def test_tiny_writes_over_many_days_end_in_few_objects_that_hold_every_message(project):
    p = project(SPEC)
    job = prepare(p.spec, p.target)
    days = [str(date(2024, 1, 1) + timedelta(days=n // 3 % 150)) for n in range(10_000)]
    sent = messages_of([{"id": f"s{n}", "sold_at": day, "amount": 1} for n, day in enumerate(days)])
    placed = job.decoder.place(sent)
    filed, dated = placed.days, placed.dated
    for start in range(0, len(sent), 10):
        job.archive.write(sent.slice(start, 10), filed.slice(start, 10), dated[start : start + 10])
    p.call("tidy")
    assert max(Counter(path.parent for path in archive_objects(p)).values()) <= epoch.SMALL_OBJECTS
    found = [
        (str(day), row["message_id"], row["data"])
        for day, items in job.archive.days().items()
        for batch in job.archive.read(items.objects)
        for row in batch.to_pylist()
    ]
    assert sorted(found) == sorted(zip(days, sent["message_id"].to_pylist(), sent["data"].to_pylist(), strict=True))


def test_a_merge_that_is_killed_loses_nothing_and_doubles_nothing(project, monkeypatch):
    p = project(SPEC)
    for number in range(8):
        archive(p, sales(1, 1, start=number) + sales(2, 1, start=10 + number), first_id=2 * number)
    with monkeypatch.context() as patch:
        patch.setattr(epoch, "SMALL_OBJECTS", 100)
        p.call("replay", "--pending")
    before = contents(p)
    killed(p, STORE, "delete", 3, "after", "tidy")
    p.call("tidy")
    assert max(Counter(path.parent for path in archive_objects(p)).values()) <= epoch.SMALL_OBJECTS
    # Objects are deleted side by side, so the kill may have left any number of messages in the archive twice.
    rebuilt = summary(p.call("replay", "--date", "2024-03-01", "--to", "2024-03-02"))
    assert [run[1:] for run in rebuilt] == [("published", 8, 8, 0, 0, 0)] * 2
    assert p.call("replay", "--pending").value == []
    assert contents(p) == before


def test_old_live_rows_go_only_once_a_published_run_covers_them(project):
    p, long_ago = project(SPEC), datetime.now(UTC) - timedelta(days=3)
    streamed(p, sales(1, 2) + sales(2, 1, start=2), arrived=long_ago)
    streamed(p, sales(1, 1, start=3), first_id=10)
    p.call("replay", "--date", "2024-03-01", "--to", "2024-03-02")
    streamed(p, sales(2, 1, start=4), first_id=20, arrived=long_ago)
    before = contents(p)
    assert p.call("tidy").value["live_rows_dropped"] == 2
    assert ids(p, "sales_live") == ["s2", "s3", "s4"]
    assert contents(p) == before


def test_what_a_killed_run_left_is_dropped_once_it_is_old_and_a_held_candidate_stays(project, monkeypatch):
    p = project(SPEC + "checks: {max_rejected: 0}")
    archive(p, sales(1, 1) + sales(1, 1, amount=0))
    [held] = p.call("replay", "--pending", status=3).value
    killed(p, WAREHOUSE, "save", 1, "after", "replay", "--pending")
    assert not any(p.call("tidy").value.values())
    monkeypatch.setattr(timed_names, "ABANDONED_AFTER", timedelta(seconds=-1))
    p.call("tidy")
    assert [name for name in clients.warehouse(p.target).tables() if "__held" in name or "__scratch" in name] == [
        held["candidate"],
        held["candidate"] + "_rejected",
    ]
    assert not clients.store(p.target).objects("staging")
