"""Real files, against answers that were worked out without Headrace."""

import json

import pytest

from headrace.services import clients
from tests.replay.helpers import contents, summary
from tests.support.project import SHARED, example_spec, needs_shared_data

pytestmark = [pytest.mark.long, needs_shared_data]
TAXI = SHARED / "data" / "taxi_trips_2019-03.csv"


def taxi_day(day, share=1.0):
    header, *lines = TAXI.read_text().splitlines(keepends=True)
    lines = [line for line in lines if line.split(",")[1].startswith(day)]
    return header + "".join(lines[: int(len(lines) * share)])


def test_a_day_the_same_again_a_part_of_the_next_and_then_all_of_it(project):
    p = project(example_spec("trips"))
    tables, report = (
        ("trips", "trips_daily", "daily_zone_revenue"),
        "FROM daily_zone_revenue WHERE event_date = '2019-03-06'",
    )
    first = p.write("05.csv", taxi_day("2019-03-05"))
    [run] = p.json("load", first)
    assert (run["status"], run["raw"], run["kept"]) == ("published", 231, 229)
    before = contents(p, *tables)
    assert summary(p.call("load", first)) == [("2019-03-05", "published", 231, 229, 0, 2, 0)]
    assert contents(p, *tables) == before

    held = p.call("load", p.write("06.csv", taxi_day("2019-03-06", 0.4)), status=3)
    assert held.value[0]["failed_checks"] == ["volume_band"]
    assert "103 rows kept against 229" in held.stderr
    assert contents(p, *tables) == before
    assert p.query(f"SELECT COUNT(*) AS n FROM {held.value[0]['candidate']}") == [{"n": 103}]

    assert p.call("load", p.write("06.csv", taxi_day("2019-03-06"))).value[0]["kept"] == 256
    assert p.query(f"SELECT COUNT(*) AS n, SUM(revenue) AS revenue {report}") == [{"n": 74, "revenue": "4772.93"}]
    boroughs = {row["borough"]: row["n"] for row in p.query(f"SELECT borough, SUM(trips) AS n {report} GROUP BY 1")}
    assert boroughs == {"Manhattan": 212, "Queens": 26, "Brooklyn": 14, "Bronx": 4}
    assert not [name for name in clients.warehouse(p.target).tables() if "__held" in name or "__scratch" in name]


def test_the_whole_month_holds_only_the_day_after_a_stray_trip(project):
    runs = project(example_spec("trips")).call("load", TAXI, status=3).value
    assert [len(runs), *(sum(run[name] for run in runs) for name in ("raw", "kept", "rejected"))] == [
        32,
        6500,
        6429,
        71,
    ]
    assert [run["date"] for run in runs if run["status"] == "held"] == ["2019-03-01"]


def test_a_snapshot_is_cleaned_summed_and_kept_as_delivered(project):
    p, source = project(example_spec("games")), SHARED / "data" / "vgsales.csv"
    result = p.call("load", source, "--date", "2024-01-01")
    assert summary(result) == [("2024-01-01", "published", 16598, 16291, 0, 307, 0)]
    assert p.query("SELECT COUNT(*) AS n, SUM(global_sales) AS s FROM sales_by_year_and_genre") == [
        {"n": 389, "s": "8811.97"}
    ]
    [load] = json.loads(p.query("SELECT loads FROM games_runs")[0]["loads"])
    assert result.value[0]["run_id"].startswith(load["loaded_by"])
    assert clients.store(p.target).read(load["archived_as"]) == source.read_bytes()


@pytest.mark.parametrize("way", ["load", "publish"])
@pytest.mark.parametrize(("key", "kept", "total"), [("", 3108, "58635.56"), ("key: all", 3064, "58451.56")])
def test_an_item_that_is_scanned_twice_is_sold_twice_unless_the_key_is_all(project, way, key, kept, total):
    p = project(example_spec("orders") + key, up=False)
    sums = "SELECT COUNT(*) AS n, SUM(quantity * unit_price) AS total, COUNTIF(customer = 17850) > 0 AS known FROM "
    expected = [{"n": kept, "total": total, "known": True}]
    with p.pipeline.serving():
        for _ in range(2):
            p.call(way, SHARED / "data" / "retail_2010-12-01.csv")
            if way == "publish":
                p.pipeline.consume(until_idle=True)
                assert p.query(sums + "orders") == expected
                p.call("replay", "--pending")
            assert p.query(sums + "orders") == p.query(sums + "orders_daily") == expected


def test_a_file_goes_through_init_up_and_load_with_no_edits(project):
    p, source = project("", up=False), SHARED / "data" / "hurricanes.csv"
    (p.folder / "pipeline.yaml").unlink()
    p.run("init", source)
    p.run("up")
    p.call("load", source)
    rows = [
        {name.lower(): value for name, value in row.items()}
        for row in p.query("SELECT * EXCEPT (event_date) FROM hurricanes")
    ]
    assert {row["month"] for row in rows} == {"May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"}
    assert round(sum(float(row["average"]) for row in rows), 6) == 9.6
    assert all(len(row) == 13 and sum(type(value) is int for value in row.values()) == 11 for row in rows)
