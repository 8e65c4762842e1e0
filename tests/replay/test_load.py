import gzip
import io
import signal
import time
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.replay.helpers import SPEC, archive_objects, contents, ids, sales, streamed, summary


def test_a_truncated_file_loads_nothing_and_its_neighbour_loads(project):
    p = project(SPEC)
    packed = gzip.compress(p.write("big.jsonl", sales(1, 60_000)).read_bytes())
    parquet = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(sales(1, 100)), parquet)
    p.write("in/a.jsonl.gz", packed[:-2000])
    p.write("in/b.parquet", parquet.getvalue()[:-20])
    p.write("in/c.jsonl", sales(2, 3))
    result = p.call("load", "in", status=2)
    assert summary(result) == [("2024-03-02", "published", 3, 3, 0, 0, 0)]
    assert result.stderr.count("Nothing was loaded") == 2
    assert [path.parent.name for path in archive_objects(p)] == ["dt=2024-03-02"]


def test_rows_with_no_time_are_reported_and_rebuild_no_day(project):
    p = project(SPEC)
    path = p.write("a.csv", "id,sold_at,amount\na,2024-03-01,1\nb,2024-03-01\nc,2024-03-01,1\nd,2024-03-01,2\n")
    result = p.call("load", path)
    assert summary(result) == [("2024-03-01", "published", 3, 3, 0, 0, 0)]
    assert "1 rows have no readable time" in result.stderr
    assert "line 3" in result.stderr
    assert [run[1:] for run in summary(p.call("replay", "--pending"))] == [("published", 1, 0, 0, 1, 0)]


def test_an_ambiguous_or_empty_file_is_refused(project):
    p = project(SPEC)
    path = p.write("a.csv", "id,sold_at,amount\na,03/04/2024,1\nb,03/05/2024,1\n")
    assert "format" in p.call("load", path, status=2).stderr
    assert "has no rows" in p.call("load", p.write("b.csv", "id,sold_at,amount\n"), status=2).stderr
    assert p.call("load", "b.csv", "--date", "2024-03-01", status=3).value[0]["failed_checks"] == ["empty_archive"]
    assert not archive_objects(p)


def test_replace_drops_earlier_loads_but_not_streamed_events_or_other_days(project):
    p = project(SPEC + "checks: {max_rejected: 0.3}")
    first = p.write("first.jsonl", sales(1, 3) + sales(2, 1, start=7))
    p.call("load", first)
    streamed(p, sales(1, 1, start=9))
    p.call(
        "load",
        p.write("second.jsonl", sales(1, 2, amount=5) + sales(2, 1, start=8)),
        "--replace",
        "--date",
        "2024-03-01",
    )
    assert ids(p) == ["s0", "s1", "s7", "s8", "s9"]
    assert ids(p, where="amount = 5") == ["s0", "s1"]
    assert p.call("replay", "--pending").value == []

    before = contents(p)
    p.call("load", p.write("bad.jsonl", sales(1, 2, amount=-1)), "--replace", status=3)
    assert contents(p) == before
    p.call("load", first, "--replace", "--date", "2024-03-01")
    assert ids(p, where="amount = 1 AND event_date = '2024-03-01'") == ["s0", "s1", "s2", "s9"]


def test_one_snapshot_can_stand_for_two_days(project):
    p = project("name: stock\ncolumns: {id: STRING}")
    path = p.write("a.jsonl", [{"id": "a"}])
    for day in ("2024-03-01", "2024-03-02", "2024-03-02"):
        assert summary(p.call("load", path, "--date", day)) == [(day, "published", 1, 1, 0, 0, 0)]


def test_watch_loads_each_complete_file_once_across_restarts(project):
    p = project(SPEC)

    def wait_for(expected):
        deadline = time.monotonic() + 120
        while ids(p) != expected and time.monotonic() < deadline:
            time.sleep(0.1)
        assert ids(p) == expected

    def stop(watcher):
        watcher.send_signal(signal.SIGTERM)
        stderr = watcher.communicate(timeout=60)[1]
        assert watcher.returncode == 0, stderr
        return stderr

    p.write("in/broken.jsonl.gz", b"\x1f\x8b\x08")
    with (p.folder / "in" / "slow.csv").open("w") as slow:
        slow.write("id,sold_at,amount\ns5,2024-03-02,1")
        slow.flush()
        p.write("in/a.jsonl", sales(1, 1))
        watcher = p.start("load", "--watch", "in", "--settle-seconds", "0")
        wait_for(["s0"])
        slow.write("00\n")
    wait_for(["s0", "s5"])
    assert "broken.jsonl.gz" in stop(watcher)

    p.write("in/b.jsonl", sales(3, 1, start=6))
    watcher = p.start("load", "--watch", "in", "--settle-seconds", "0")
    wait_for(["s0", "s5", "s6"])
    stop(watcher)
    assert p.query("SELECT total FROM totals ORDER BY event_date") == [{"total": total} for total in ("1", "100", "1")]
    assert p.query("SELECT COUNT(*) AS runs FROM sales_runs") == [{"runs": 3}]


def test_an_interrupted_load_says_how_to_finish(project):
    p = project(SPEC)
    # Each day shares a key with the next, so they are published one by one.
    path = p.write("month.jsonl", [sale for day in range(1, 32) for sale in sales(day, 40, start=day * 39)])
    load = p.start("load", path, env={"PYTHONUNBUFFERED": "1"})
    assert "published" in load.stdout.readline()

    load.send_signal(signal.SIGINT)

    stderr = load.communicate(timeout=60)[1]
    assert load.returncode == 130 and "run the same command again" in stderr and "Traceback" not in stderr
    p.call("load", path)
    assert ids(p) == sorted(f"s{n}" for n in range(39, 31 * 39 + 40))


@pytest.mark.parametrize(("undated", "status"), [(1, "published"), (5, "held")])
def test_a_row_of_totals_is_judged_as_a_share_of_its_file(shop, undated, status):
    p, yesterday = shop(SPEC + "checks: {max_rejected: 0.1, volume_band: 0.5}"), datetime.now(UTC) - timedelta(days=1)
    lines = [f"s{n},{yesterday:%F},1" for n in range(20)] + [f"Total {n},,20" for n in range(undated)]
    p.call("load", p.write("a.csv", "\n".join(["id,sold_at,amount", *lines, ""])))

    [today] = p.pipeline.replay(pending=True)

    assert ("max_rejected" in p.run("check", "a.csv").stdout) == (status == "held")
    assert (today.status, today.rejected) == (status, undated) and set(today.failed_checks) <= {"max_rejected"}
