"""`replay --pending` always makes progress: it publishes as it goes, merges afterwards, and makes few requests."""

import threading
from collections import Counter
from datetime import UTC, date, datetime, timedelta

import pytest

from headrace.archive import epoch
from headrace.archive.sources import Listing
from headrace.errors import UsageError
from headrace.replay.stage.runner import Runner
from headrace.replay.tidy import merging
from headrace.replay.tidy import tidying as tidy
from headrace.services.storage.folder import FolderStore
from headrace.tables.startup import prepare
from tests.replay.helpers import SPEC, archive_objects, ids, replayed, sales, streamed, trickle
from tests.support.decoding import archive

pytestmark = pytest.mark.long


def archived_ids(p):
    held = prepare(p.spec, p.target).archive
    batches = (batch for sources in held.days().values() for batch in held.read(sources.objects))
    return sorted(int(each) for batch in batches for each in batch["message_id"].to_pylist())


def around(monkeypatch, method, wrapper):
    """Pass each call of a store's method for an object of messages through `wrapper(call, name)`."""
    original = getattr(FolderStore, method)

    def wrapped(store, name, *rest):
        def call():
            return original(store, name, *rest)

        return wrapper(call, name) if "/dt=" in name else call()

    monkeypatch.setattr(FolderStore, method, wrapped)


def test_a_limit_takes_changed_archives_then_changed_plans_then_holds_and_the_newest_first(shop):
    spec = SPEC + "checks: {max_rejected: 0}\n"
    p = shop(spec)
    archive(p, [event for day in range(1, 6) for event in sales(day, 1, start=day)] + sales(6, 1, amount=0))
    assert replayed(p, max_days=3) == [(4, "published"), (5, "published"), (6, "held")]
    assert replayed(p, max_days=3) == [(1, "published"), (2, "published"), (3, "published")]
    p.write_spec(spec + "where: amount < 100\n")
    archive(p, sales(2, 1, start=20), first_id=20)
    assert [day for day, _ in replayed(p, max_days=3, dry_run=True)] == [2, 4, 5]
    assert replayed(p, max_days=3) == [(2, "published"), (4, "published"), (5, "published")]
    assert replayed(p, max_days=2) == [(1, "published"), (3, "published")]
    assert replayed(p, max_days=2) == [(6, "held")]
    assert ids(p, "sales_daily") == ["s1", "s2", "s20", "s3", "s4", "s5"]


def test_held_days_take_turns_and_today_takes_no_other_days_place(shop):
    spec = SPEC + "unique: per_day\nchecks: {volume_band: 0.5}\n"
    p = shop(spec + "where: amount = 1\n")
    archive(p, [each for day in range(1, 6) for each in sales(day, 1) + sales(day, 2, start=1, amount=2)])
    replayed(p)
    p.write_spec(spec)  # Every day triples, so each is held until the one before it has published.
    nights = [replayed(p, max_days=2) for _ in range(7)]
    assert nights[0] == [(4, "held"), (5, "held")] and nights[-1] == []
    assert len(ids(p, "sales_daily")) == 15

    today = datetime.now(UTC)
    archive(p, sales(1, 9, sold_at=(today - timedelta(days=1)).isoformat()), first_id=100)
    replayed(p)
    archive(p, sales(1, 1, sold_at=today.isoformat()) + sales(5, 1, start=9), first_id=200)
    assert replayed(p, max_days=1) == [(5, "published")]


@pytest.mark.parametrize("options", [{"pending": True, "max_days": 0}, {"all": True, "max_days": 1}])
def test_a_limit_that_means_nothing_is_refused(project, options):
    with pytest.raises(UsageError, match="--max-days"):
        project(SPEC, up=False).pipeline.replay(**options)


def test_each_day_is_published_before_the_next_is_read_and_all_before_any_is_merged(shop, monkeypatch):
    p, seen = shop(), []
    trickle(p, 1, 5)
    trickle(p, 2, 5, start=5)
    monkeypatch.setattr(Runner, "group_bytes", 1)
    for method in ("read", "create"):
        around(monkeypatch, method, lambda call, name, method=method: seen.append(f"{method} {name[14:16]}") or call())
    p.pipeline.replay(pending=True, on_day=lambda day: seen.append(len(ids(p, "sales_daily"))))
    assert seen[:12] == [*["read 01"] * 5, 5, *["read 02"] * 5, 10]
    assert Counter(seen[12:]) == {"read 01": 5, "read 02": 5, "create 01": 1, "create 02": 1}
    assert len(archive_objects(p)) == 2 and replayed(p) == []


def test_objects_are_read_and_deleted_many_at_once_and_days_are_merged_side_by_side(shop, monkeypatch):
    p = shop()
    trickle(p, 1, 8)
    trickle(p, 2, 8, start=8)
    # A barrier lets calls through only when that many are waiting together.
    for method, calls in (("read", 8), ("delete", 16), ("create", 2)):
        barrier = threading.Barrier(calls, timeout=60)
        around(monkeypatch, method, lambda call, _, barrier=barrier: (barrier.wait(), call())[1])
    assert replayed(p) == [(1, "published"), (2, "published")]
    monkeypatch.undo()
    assert len(archive_objects(p)) == 2 and archived_ids(p) == list(range(16))


def test_days_that_are_named_are_merged_too_and_no_others(shop):
    p = shop()
    trickle(p, 1, 5)
    trickle(p, 2, 5, start=5)
    p.pipeline.replay("2024-03-01")
    assert Counter(path.parent.name for path in archive_objects(p)) == {"dt=2024-03-01": 1, "dt=2024-03-02": 5}
    assert replayed(p) == [(2, "published")]


def test_an_object_that_is_left_over_from_the_groups_stays(shop, monkeypatch):
    p = shop()
    trickle(p, 1, 5)
    sizes = [path.stat().st_size for path in archive_objects(p)]
    monkeypatch.setattr(epoch, "MERGED_BYTES", sum(sizes[:4]))
    assert p.pipeline.tidy().objects_merged == 4
    assert archived_ids(p) == list(range(5))


def test_sources_stay_if_the_object_that_an_earlier_merge_made_of_them_is_damaged(shop):
    p = shop()
    trickle(p, 1, 5)
    held = prepare(p.spec, p.target).archive
    [group] = held.to_merge(held.sources(date(2024, 3, 1)))
    originals = {path: path.read_bytes() for path in archive_objects(p)}
    held.merge(group)
    archive_objects(p)[0].write_bytes(b"damaged")
    for path, content in originals.items():
        path.write_bytes(content)
    assert held.merge(group) is None
    assert originals.keys() < set(archive_objects(p))


def test_what_arrives_during_a_merge_is_kept_and_pending(shop, monkeypatch):
    p, merge = shop(), epoch.Archive.merge
    trickle(p, 1, 5)
    with monkeypatch.context() as patch:
        patch.setattr(epoch.Archive, "merge", lambda *given: trickle(p, 1, 1, start=5) or merge(*given))
        assert replayed(p) == [(1, "published")]
    assert ids(p, "sales_daily") == [f"s{n}" for n in range(5)]
    assert replayed(p) == [(1, "published")]
    assert ids(p, "sales_daily") == [f"s{n}" for n in range(6)]


def test_a_merge_does_not_bring_back_what_was_erased_after_it_had_been_read(shop, monkeypatch):
    p, erased = shop(SPEC + "subject: id\n"), []
    trickle(p, 1, 5)

    def erase_first(call, _):
        if not erased:
            erased.append(True)
            assert p.pipeline.erase(["s3"]).records == 1
        return call()

    around(monkeypatch, "create", erase_first)
    assert replayed(p) == [(1, "published")]
    assert erased and set(archived_ids(p)) == {0, 1, 2, 4}
    replayed(p)
    assert ids(p) == ["s0", "s1", "s2", "s4"]


def test_live_rows_stay_if_their_day_has_grown_since_the_listing_that_tidy_was_given(shop):
    p, long_ago = shop(), datetime.now(UTC) - timedelta(days=3)
    trickle(p, 1, 1)
    replayed(p)
    job = prepare(p.spec, p.target)
    listing = Listing(job.archive.days())
    streamed(p, sales(1, 1, start=1), first_id=1, arrived=long_ago)
    assert tidy.tidy(job, listing).live_rows_dropped == 0
    assert ids(p) == ["s0", "s1"]


def test_a_merge_that_another_has_overtaken_changes_nothing(shop):
    p = shop()
    trickle(p, 1, 5)
    job = prepare(p.spec, p.target)
    listing = job.archive.days().values()
    assert [merging.merge_small_objects(job, listing) for _ in range(2)] == [5, 0]
    assert archived_ids(p) == list(range(5))
