"""What 0.2.0 left in archives that had a history: moved records, erasures, expiry, marks, and runs with no manifest."""

import json
import time
from types import SimpleNamespace

import pytest

from tests.release.versions import side_by_side

pytestmark = pytest.mark.long

FIRST, SECOND, THIRD = DAYS = ["2024-03-01", "2024-03-02", "2024-03-03"]
UNCHANGED = "def transform(event):\n    return event\n"
MOVING = """
def transform(event):
    earlier = {"2024-03-02": "2024-03-01", "2024-03-03": "2024-03-02"}
    return event | {"at": earlier[event["at"]]} if event["id"].startswith("moves") else event
"""


def event(id, day, user="kim"):
    return {"id": id, "at": day, "user": user}


class Shop:
    """One pipeline, as one version runs it."""

    def __init__(self, version, name):
        self.version, self.name, self.path = version, name, version.folder / f"{name}.yaml"

    def edit(self, **keys):
        columns = {"id": "STRING", "at": "DATE", "user": "STRING"}
        spec = {"name": self.name, "key": ["id"], "time": "at", "columns": columns, "stream": {"window": "10ms"}}
        self.path.write_text(json.dumps(spec | keys))
        return self

    def __call__(self, command, *arguments, **options):
        return self.version.json(command, *arguments, "--spec", self.path, **options)

    def up(self):
        self.version.run("up", "--spec", self.path)
        return self

    def stream(self, *messages):
        """This makes one archive object for each day."""
        (self.version.folder / "sent.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in messages))
        self("publish", "sent.jsonl")
        self("consume", "--until-idle")

    def ids(self, suffix=""):
        rows = self("query", f"SELECT event_date, id FROM {self.name}{suffix} ORDER BY id")
        return [[row["id"] for row in rows if row["event_date"] == day] for day in DAYS]

    def replayed(self, *flags, status=0):
        return {run["date"]: run["failed_checks"] for run in self("replay", *flags, status=status)}

    def objects(self, day):
        return sorted(self.version.folder.glob(f".headrace/archive/{self.name}/*/dt={day}/*.parquet"))


def _move_records(shop, split):
    """The third day's record moves last, and its new day is left pending."""
    transform = shop.version.folder / f"{shop.name}.py"
    transform.write_text(UNCHANGED)
    shop.edit(transform=f"{transform.name}:transform", message={"split": "events" if split else False}).up()
    events = [
        event("a", FIRST),
        event("b", SECOND),
        event("moves-1", SECOND),
        event("c", THIRD),
        event("moves-2", THIRD),
    ]
    shop.stream(*([{"events": events}] if split else events))
    shop("replay", "--pending")
    transform.write_text(MOVING)
    shop("replay", "--date", SECOND)
    shop("replay", "--date", FIRST)
    shop("replay", "--date", THIRD)


def _erase_and_expire(shop):
    shop.edit(subject="user").up()
    shop.stream(event("a", FIRST), event("b", FIRST, "erased-1"), event("c", FIRST, "erased-2"))
    shop("replay", "--pending")
    shop.edit(subject="user", retention={"archive": "1s"})
    time.sleep(1.1)
    shop("tidy")
    shop.edit(subject="user")
    shop.stream(event("d", SECOND), event("e", SECOND, "erased-1"))
    shop("erase", "erased-1", "--yes")
    # Marks begin only in a large archive.
    shop.version.ask("assign", "headrace.replay.changed_days", "OBJECTS_LISTED_WHOLE", 0)
    shop("replay", "--pending", "--max-days", 5)
    shop.stream(event("f", THIRD))
    assert list(shop.version.folder.glob(f".headrace/archive/{shop.name}/*/changed/complete"))


def _trickle(shop, numbers):
    for number in numbers:
        shop.stream(*(event(f"{day[-1]}-{number}", day) for day in DAYS))


@pytest.fixture(scope="module")
def upgraded(installed, tmp_path_factory):
    """Each test has a pipeline of its own."""
    names = ["plain", "split", "people", "trickle"]
    with side_by_side(installed("0.2.0"), tmp_path_factory.mktemp("history")) as versions:
        plain, split, people, trickle = (Shop(versions.old, name) for name in names)
        _move_records(plain, split=False)
        _move_records(split, split=True)
        _erase_and_expire(people)
        _trickle(trickle.edit().up(), range(3))
        trickle("replay", "--pending")
        versions.old.run("down", "--spec", plain.path)
        yield SimpleNamespace(**{name: Shop(versions.new, name).up() for name in names})


@pytest.mark.parametrize("name", ["plain", "split"])
def test_an_archive_whose_records_were_moved_opens_whole(upgraded, name):
    shop, moved = getattr(upgraded, name), [["a", "moves-1"], ["b", "moves-2"], ["c"]]
    assert shop("status")["pending"] == [SECOND]
    assert shop.replayed("--pending") == {SECOND: []}
    assert shop.ids() == shop.ids("_daily") == moved
    assert [shop("audit", "--date", day)["raw"] for day in DAYS] == [2, 2, 1]
    assert shop.replayed("--date", FIRST, "--to", THIRD) == {day: [] for day in DAYS}
    assert shop.ids() == moved

    (shop.version.folder / f"{name}.py").write_text(UNCHANGED)
    assert shop.replayed("--date", FIRST, status=3) == {FIRST: ["moves_events"]}
    assert shop.replayed("--all") == {day: [] for day in DAYS}
    assert shop.ids() == shop.ids("_daily") == [["a"], ["b", "moves-1"], ["c", "moves-2"]]


def test_an_erasure_a_sealed_day_and_marks_stay_in_force(upgraded):
    shop = upgraded.people
    status = shop("status")
    assert (status["sealed"], status["pending"], status["held"]) == ([FIRST], [THIRD], [])
    assert shop.ids() == [["a", "c"], ["d"], ["f"]]
    assert shop.replayed("--pending", "--max-days", 5) == {THIRD: []}

    shop.stream(event("b", FIRST, "erased-1"), event("e", SECOND, "erased-1"), event("a", FIRST), event("late", FIRST))
    assert shop.replayed("--pending", "--max-days", 5) == {FIRST: []}
    shop("erase", "erased-2", "--yes")
    assert shop.replayed("--all") == {day: [] for day in DAYS}
    assert shop.ids() == shop.ids("_daily") == [["a", "late"], ["d"], ["f"]]


def test_a_run_with_no_manifest_misses_a_deleted_object_and_not_a_merged_one(upgraded):
    shop, published = upgraded.trickle, upgraded.trickle.ids("_daily")
    assert [len(shop.objects(day)) for day in DAYS] == [3, 3, 3]
    shop.objects(FIRST)[0].unlink()
    assert shop.replayed("--pending", status=3) == {FIRST: ["archive_shrank"]}

    # Neither more objects nor a merge hides the second day's loss.
    shop.objects(SECOND)[0].unlink()
    _trickle(shop, range(3, 6))
    shop("tidy")
    assert len(shop.objects(THIRD)) == 1
    assert shop.replayed("--pending", status=3) == {FIRST: ["archive_shrank"], SECOND: ["archive_shrank"], THIRD: []}
    assert shop.ids("_daily") == [*published[:2], [f"3-{number}" for number in range(6)]]
