"""`replay --pending --max-days` finds the changed days of a large archive by their marks, and misses none."""

from collections import Counter
from datetime import date, timedelta

import pytest

from headrace.archive.loads import Loads
from headrace.archive.marks import Marks
from headrace.replay.planning import survey
from headrace.replay.stage import runner
from headrace.services.storage.folder import FolderStore
from headrace.tables.startup import prepare
from tests.replay.helpers import SPEC, archive_objects, ids, replayed, sales, trickle
from tests.support.decoding import archive

pytestmark = pytest.mark.long

FIRST = date(2024, 3, 1)


class Killed(BaseException):
    pass


@pytest.fixture
def marked(shop, monkeypatch):
    """A pipeline that has marks, and has published one event on each of three days."""
    monkeypatch.setattr(survey, "OBJECTS_LISTED_WHOLE", 2)
    p = shop()
    for day in (1, 2, 3):
        trickle(p, day, 1, start=day)
    assert len(nightly(p)) == 3 and marks(p) == set()
    return p


def nightly(p, **options):
    return replayed(p, max_days=7, **options)


def marks(p):
    return prepare(p.spec, p.target).archive.marks.days()


def load(p, events, **options):
    return p.pipeline.load(p.write("sales.jsonl", events), **options)


def dies(command, owner, method, when=lambda *_: True, after=False):
    """Run a command that ends at the first call of the method for which `when` holds."""
    original = getattr(owner, method)

    def deadly(*given, **named):
        if not when(*given):
            return original(*given, **named)
        if after:
            original(*given, **named)
        raise Killed

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        patch.setattr(owner, method, deadly)
        command()


def cost(command):
    """The requests of each kind that a command makes of the archive, and the names that its listings give."""
    found = Counter()

    def counting(method, original):
        def call(*given):
            result = original(*given)
            found.update([method, *["names"] * (len(result) if method == "objects" else 0)])
            return result

        return call

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "LOOK_EVERY_SECONDS", 600)  # Each look at a job's progress is a listing.
        for method in ("create", "open", "read", "exists", "objects", "delete"):
            patch.setattr(FolderStore, method, counting(method, getattr(FolderStore, method)))
        command()
    return found


def test_one_pending_day_costs_the_same_however_many_are_archived(marked):
    p = marked
    trickle(p, 1, 1, start=10)
    among_few = cost(lambda: nightly(p))
    times = [f"{FIRST + timedelta(days=number)}T10:00:00Z" for number in range(10, 40)]
    archive(p, [{"id": time, "sold_at": time, "amount": 1} for time in times], first_id=100)
    assert len(replayed(p, max_days=30)) == 30
    trickle(p, 2, 1, start=11)
    assert cost(lambda: nightly(p)) == among_few
    assert ids(p, "sales_daily", "event_date < '2024-03-04'") == ["s1", "s10", "s11", "s2", "s3"]


def test_a_small_archive_and_a_dry_run_make_no_marks(shop, monkeypatch):
    p = shop()
    trickle(p, 1, 2)
    assert nightly(p) == [(1, "published")]
    monkeypatch.setattr(survey, "OBJECTS_LISTED_WHOLE", 0)
    trickle(p, 2, 1, start=2)
    assert nightly(p, dry_run=True) == [(2, "planned")]
    assert not list(p.home.glob("archive/**/changed"))


def test_days_that_the_limit_leaves_keep_their_marks(marked):
    p = marked
    for day in (1, 3, 4):
        trickle(p, day, 1, start=10 + day)
    assert nightly(p, dry_run=True) == [(1, "planned"), (3, "planned"), (4, "planned")]
    assert [replayed(p, max_days=1) for _ in range(4)] == [*([(day, "published")] for day in (4, 3, 1)), []]
    assert ids(p, "sales_daily") == ["s1", "s11", "s13", "s14", "s2", "s3"] and marks(p) == set()


def test_a_changed_spec_and_a_new_epoch_need_no_marks(marked):
    p = marked
    p.write_spec(SPEC + "where: amount < 100\n")
    assert nightly(p) == [(day, "published") for day in (1, 2, 3)]
    p.write_spec(SPEC.replace("key: [id]", "key: [id, sold_at]"))
    p.pipeline.replay(all=True)
    trickle(p, 2, 1, start=10)
    assert marks(p) is None
    assert nightly(p) == [(2, "published")] and marks(p) == set()


@pytest.mark.parametrize("replace", [False, True])
def test_a_load_that_dies_as_it_finishes_leaves_its_day_marked(marked, replace):
    p = marked
    load(p, sales(2, 1, start=10))
    assert nightly(p) == [] and marks(p) == set()
    dies(lambda: load(p, sales(2, 1, start=11), replace=replace), Loads, "finish", after=True)
    assert nightly(p) == [(2, "held" if replace else "published")]
    assert ids(p, "sales_daily") == ["s1", "s10", *["s11"] * (not replace), "s2", "s3"]


@pytest.mark.parametrize(
    ("files", "replace", "statuses", "loaded"),
    [
        ("ab", True, [], ["s20", "s30"]),
        ("a", False, [], ["s10", "s11", "s20"]),
        ("b", False, [(2, "held"), (3, "held")], ["s10", "s11"]),
    ],
)
def test_files_that_replace_together_count_together(marked, files, replace, statuses, loaded):
    p = marked
    load(p, sales(2, 1, start=10) + sales(3, 1, start=11))
    paths = {"a": p.write("a.jsonl", sales(2, 1, start=20)), "b": p.write("b.jsonl", sales(3, 1, start=30))}
    dies(lambda: p.pipeline.load(list(paths.values()), replace=True), Loads, "finish", after=True)
    assert nightly(p) == [] and p.pipeline.status().pending == []
    p.pipeline.load([paths[name] for name in files], replace=replace)
    assert nightly(p) == statuses
    assert ids(p, "sales_daily", "LENGTH(id) = 3") == loaded


def test_days_that_are_past_their_retention_cost_nothing_and_come_back_if_it_is_lifted(marked):
    p = marked
    p.write_spec(SPEC + "retention: {tables: 15d}\n")
    nightly(p)
    idle = cost(lambda: nightly(p))
    trickle(p, 4, 1, start=4)
    trickle(p, 5, 1, start=5)
    assert (cost(lambda: nightly(p)) - idle).keys() == {"names"}  # Their marks are listed, in the same requests.
    p.write_spec(SPEC)
    nightly(p)
    assert ids(p, "sales_daily") == ["s1", "s2", "s3", "s4", "s5"]


def test_an_event_that_arrives_while_its_day_is_unmarked_is_found(marked, monkeypatch):
    p, clear = marked, Marks.clear

    def overtaken(self, days, is_unchanged):
        clear(self, days, lambda day: (is_unchanged(day), trickle(p, 1, 1, start=11))[0])

    trickle(p, 1, 1, start=10)
    with monkeypatch.context() as patch:
        patch.setattr(Marks, "clear", overtaken)
        assert nightly(p) == [(1, "published")]
    assert nightly(p) == [(1, "published")]
    assert ids(p, "sales_daily") == ["s1", "s10", "s11", "s2", "s3"]


def test_a_command_that_dies_while_it_unmarks_a_day_hides_no_change(marked):
    p = marked
    trickle(p, 1, 1, start=10)
    job = prepare(p.spec, p.target)
    dies(lambda: job.archive.marks.clear([FIRST], lambda _: False), FolderStore, "delete", after=True)
    assert nightly(p) == [(1, "published")] and marks(p) == set()


def test_marks_are_not_trusted_until_every_earlier_change_has_one(shop, monkeypatch):
    monkeypatch.setattr(survey, "OBJECTS_LISTED_WHOLE", 0)
    p = shop()
    trickle(p, 1, 1)
    dies(lambda: nightly(p), FolderStore, "create", when=lambda _, name, *__: name.endswith("/changed/2024-03-01"))
    assert marks(p) is None
    assert nightly(p) == [(1, "published")] and marks(p) == set()


def test_a_merge_that_dies_is_finished_the_next_night(marked):
    p = marked
    trickle(p, 1, 5, start=10)
    dies(lambda: nightly(p), FolderStore, "delete", when=lambda _, name: "/dt=" in name)
    nightly(p)
    assert Counter(path.parent.name for path in archive_objects(p))["dt=2024-03-01"] == 1
    assert nightly(p) == [] and p.pipeline.status().pending == [] and len(ids(p, "sales_daily")) == 8


def test_a_change_by_hand_shows_in_the_status_and_gets_its_mark_from_tidy(marked):
    p = marked
    lost = archive_objects(p)[0]
    content = lost.read_bytes()
    lost.unlink()
    assert nightly(p) == [] and p.pipeline.status().pending == [FIRST]
    p.pipeline.tidy()
    assert nightly(p) == [(1, "held")]
    lost.write_bytes(content)
    assert nightly(p) == [(1, "published")] and ids(p, "sales_daily") == ["s1", "s2", "s3"]
