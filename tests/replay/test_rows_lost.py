"""Published rows and sealed values go only where the user's request plainly covers them."""

from datetime import UTC, datetime, timedelta

import pytest

from headrace.errors import UsageError
from headrace.replay.retention import expiry
from headrace.spec import parse_spec
from tests.replay.helpers import SPEC, contents, ids, replayed, sales, streamed

pytestmark = pytest.mark.long

MONDAY = "2024-03-01"
COLUMNS = SPEC.replace("columns:", "columns:\n  shop: STRING")
SHOPS = COLUMNS + "lookups: {shops: {file: shops.csv, match: {shop: shop}, take: {town: town}}}\n"


def failed(result):
    return [day["failed_checks"] for day in result.value]


@pytest.mark.parametrize("streamed_rows", [0, 20])
def test_a_stray_row_does_not_replace_its_day(shop, streamed_rows):
    p = shop()
    if streamed_rows:
        streamed(p, sales(1, streamed_rows, start=100))
    p.call("load", p.write("monday.jsonl", sales(1, 10)))
    monday = ids(p)
    p.write("tuesday.jsonl", sales(2, 10, start=10) + sales(1, 1, start=20))
    held = p.call("load", "tuesday.jsonl", "--replace", "--force", status=3)
    assert failed(held) == [["rows_lost"], []] and "1 of the day's 10" in held.value[0]["findings"]["rows_lost"]
    assert failed(p.call("replay", "--pending", status=3)) == [["rows_lost"]]
    p.call("replay", "--date", MONDAY, "--withdraw-replacement")
    assert ids(p, where=f"event_date = '{MONDAY}'") == monday
    p.call("load", "tuesday.jsonl", "--replace", "--date", MONDAY)
    assert len(ids(p, where=f"event_date = '{MONDAY}'")) == 1 + streamed_rows


def test_a_stray_row_does_not_replace_its_day_when_its_file_is_read_anew(shop):
    p = shop()
    p.call("load", p.write("monday.jsonl", sales(1, 10)))
    p.write("tuesday.csv", f"id,sold_at,amount\nx,{MONDAY},1\né,2024-03-02,1\n")
    p.call("load", "tuesday.csv", "--encoding", "latin-1")
    monday = ids(p, where=f"event_date = '{MONDAY}'")
    assert failed(p.call("load", "tuesday.csv", "--replace", status=3)) == [["rows_lost"], []]
    assert ids(p, where=f"event_date = '{MONDAY}'") == monday and len(monday) == 11


def test_a_replacement_of_a_named_day_that_another_check_held_publishes_once_that_is_mended(shop):
    p = shop(SPEC + "checks: {max_rejected: 0}")
    p.call("load", p.write("a.jsonl", sales(1, 10)))
    p.write("b.jsonl", sales(1, 1, start=10) + sales(1, 1, start=11, amount=0))
    assert failed(p.call("load", "b.jsonl", "--replace", "--date", MONDAY, status=3)) == [["max_rejected"]]
    assert replayed(p) == [(1, "held")]
    p.write_spec(SPEC)
    assert replayed(p) == [(1, "published")] and ids(p) == ["s10"]


@pytest.fixture
def two_shops(shop):
    p = shop()
    p.write("shops.csv", "shop,town\na,Ayr\nb,Bath\n")
    p.write_spec(SHOPS)
    p.call("load", p.write("a.jsonl", sales(1, 1, shop="a") + sales(1, 1, 1, shop="b") + sales(2, 1, 2, shop="b")))
    return p


@pytest.mark.parametrize("edit", ["", "where: amount < 100", "timezone: Europe/Paris"])
def test_a_shop_that_leaves_its_lookup_keeps_its_history(two_shops, edit):
    p, before = two_shops, contents(two_shops)
    p.write("shops.csv", "shop,town\na,Ayr\n")
    p.write_spec(SHOPS + edit)
    days = p.pipeline.replay(all=True)
    assert "no match in the lookup shops" in days[0].findings["rows_lost"] and days[1].status == "held"
    assert contents(p) == before
    assert {day.status for day in p.pipeline.replay(all=True, force=True)} == {"published"}
    assert ids(p) == ["s0"]


def test_an_edit_drops_rows_unhindered_even_when_the_lookup_has_grown(two_shops):
    p = two_shops
    p.write("shops.csv", "shop,town\na,Ayr\nb,Bath\nc,Cork\n")
    p.write_spec(SHOPS + "where: id != 's1'")
    assert replayed(p) == [(1, "published"), (2, "published")] and ids(p) == ["s0", "s2"]


def test_a_lookup_whose_values_now_fail_a_condition_drops_no_rows(two_shops):
    p = two_shops
    p.write_spec(SHOPS + "where: town != 'closed'")
    replayed(p)
    p.write("shops.csv", "shop,town\na,closed\nb,Bath\n")
    assert replayed(p) == [(1, "held"), (2, "published")] and ids(p) == ["s0", "s1", "s2"]


KEPT = COLUMNS + "retention: {archive: 30d}\n"


@pytest.fixture
def sealed(shop, monkeypatch):
    p = shop(KEPT)
    p.call("load", p.write("a.jsonl", sales(1, 2, shop="a")))
    with monkeypatch.context() as patch:
        patch.setattr(expiry, "now", lambda: datetime.now(UTC) + timedelta(days=31))
        assert p.pipeline.tidy().days_sealed == 1
    return p


@pytest.mark.parametrize(
    ("column", "kept_as"), [("store: {type: STRING, from: shop}", "store"), ("store: STRING", "shop")]
)
def test_a_switch_keeps_the_values_of_a_sealed_days_renamed_or_removed_column(sealed, column, kept_as):
    p = sealed
    p.write_spec(KEPT.replace("shop: STRING", column) + "timezone: Europe/Paris")
    p.pipeline.replay(all=True)
    assert p.query(f"SELECT {kept_as} AS value FROM sales_daily") == [{"value": "a"}] * 2


def test_a_sealed_day_takes_the_new_key_or_the_change_is_refused(sealed):
    p = sealed
    for key, why in (("[shop]", "would share it"), ("all", "do not give it")):
        p.write_spec(KEPT.replace("[id]", key))
        with pytest.raises(UsageError, match=why):
            p.pipeline.replay(all=True)
    p.write_spec(KEPT.replace("[id]", "[shop, id, amount, sold_at]"))
    p.pipeline.replay(all=True)
    streamed(p, sales(1, 1, shop="a"))
    assert ids(p) == ["s0", "s1"]
    assert [(day.kept, day.duplicates) for day in p.pipeline.replay(pending=True)] == [(2, 1)]


def test_the_current_state_cannot_go_with_rows_that_expire():
    with pytest.raises(UsageError, match="would leave the view"):
        parse_spec(
            SPEC.replace("[id]", "[id, sold_at]") + "current: {by: id, latest: sold_at}\nretention: {tables: 1y}"
        )
