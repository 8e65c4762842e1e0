"""What `erase` and `retention` reach beside the archive's messages and the tables, and what they leave alone."""

import json
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from headrace import messages
from headrace.archive import erasures
from headrace.archive.loads import Loads
from headrace.decode.erasing import Eraser
from headrace.decode.subjects import Erasure, Subjects
from headrace.errors import HeadraceError
from headrace.plan.plan import Plan
from headrace.replay.erase import removal, search
from headrace.replay.rebuild import judging
from headrace.replay.retention import expiry
from headrace.replay.stage import steps
from headrace.services import clients
from headrace.services.dead_letters import reading
from headrace.services.pubsub import Leases
from headrace.tables import startup
from tests.personal.test_erase import ANN, BOB, CY, ROWS, Killed, stream, visit

pytestmark = pytest.mark.long

SPEC = """
name: visits
time: at
subject: who
columns: {id: STRING, at: TIMESTAMP, who: STRING, n: INT64}
rules: {n is positive: n > 0}
"""


def die(*_):
    raise Killed


@pytest.mark.parametrize(
    ("source", "value", "theirs", "others"),
    [
        (
            "user",
            "4711",
            ['{"user": 4711, "a', '{"USER":"4711"', "{'user': 4711", "a=1&user=4711", "<user>4711</user>"],
            ['{"user": 47110, "a', '{"user": "4711-2",', '{"user": 4711.5,', '{"by_user": 4711,', '{"n": 4711}'],
        ),
        ("user", "ab", [r'"{\"user\": \"ab\"}"', '{"user": {"string": "ab"},'], ['{"user": "ab c",', '{"tag": "ab"}']),
        ("user", "1500.25", ['{"user": "1500.25",'], ['{"amount": 1500.25}']),
        (
            "customer.id",
            "150000",
            ['{"customer": {"home": {"zip": 1}, "id": 150000, "', '{"customer.id": 150000,'],
            ['{"id": 150000, "customer": null}', '{"customer": {"name": "x"}, "id": 150000}'],
        ),
        ("user", ANN, [f"Write to {ANN}."], [f'{{"mail": "jo.{ANN}"}}', f'{{"mail": "{ANN}.au"}}']),
    ],
)
def test_a_message_with_no_readable_subject_goes_only_if_it_names_them(project, source, value, theirs, others):
    p = project(f"name: visits\nsubject: who\ncolumns: {{who: {{type: STRING, from: {source}}}}}", up=False)
    now, plan = datetime.now(UTC), Plan.read(p.spec, None)
    eraser = Eraser(p.spec, plan.decoder, Subjects([Erasure.of([value], "who", b"salt", now)]))
    rows = [{"data": text.encode(), "message_id": text, "publish_time": now} for text in theirs + others]
    kept, _ = eraser.clean(pa.Table.from_pylist(rows, messages.SCHEMA))
    assert kept["message_id"].to_pylist() == others


def test_a_row_that_does_not_fit_its_header_has_no_names_so_a_long_number_counts_anywhere(site):
    p = site(SPEC)
    rows = [
        "id,at,who,n",
        "guest,2024-03-01 10:00,,150000",
        "b,2024-03-01 10:00,7,1",
        "wide,2024-03-01 10:00,150000,1,x",
    ]
    p.pipeline.load(p.write("in.csv", "\n".join(rows)), date="2024-03-01", force=True)
    assert p.pipeline.erase("150000").by_mention == 1
    assert [row["id"] for row in p.query(ROWS)] == ["b", "guest"] and p.holders("wide,2024") == []


def test_each_value_that_misses_is_reported_and_no_local_file_keeps_the_rest(site):
    p = site(SPEC)
    stream(
        p,
        visit("a", ANN),
        visit("b", BOB),
        visit("c", CY),
        visit("d", f" {CY.upper()} "),
        b"from only.here@example.com",
    )
    p.publish([visit("waits", BOB)])
    (p.home / "broker" / "old.damaged").write_text(ANN)
    done = p.call("erase", ANN, "nobody@example.com", BOB.title(), CY, "only.here@example.com", "--yes")
    assert (done.value["unmatched"], done.value["in_other_case"]) == (["Value 2", "Value 3"], ["Value 3", "Value 4"])
    assert "Value 2 matches nothing" in done.stderr and "example.com" not in done.stderr.lower()
    assert p.holders(ANN) == p.holders("only.here") == []
    stream(p, visit("later", BOB))
    assert [row["id"] for row in p.query(ROWS)] == ["b", "d", "later", "waits"]


@pytest.mark.parametrize(
    ("match", "header", "theirs"), [("{n: n, who: who}", "n,who,tier", "1,4711,gold"), ("{n: n}", "n,tier", f"2,{ANN}")]
)
def test_no_success_is_reported_while_a_lookup_has_them_and_then_no_plan_does(site, match, header, theirs):
    others = f"{header}\n" + ("1,42,iron\n" if "who" in header else "1,iron\n")
    lookups = f"lookups: {{people: {{file: people.csv, match: {match}, take: {{tier: tier}}}}}}"
    p = site(SPEC + lookups, people_csv=others + theirs)
    stream(p, visit("a", "4711"), visit("b", "42"))
    store = clients.store(p.pipeline.target)
    [first] = store.objects("plans")
    whole = store.read(first)
    with pytest.raises(HeadraceError, match=r"people\.csv still has one of these subjects"):
        p.pipeline.erase(["4711", ANN])
    assert [row["id"] for row in p.query(ROWS)] == ["b"] and erasures.unfinished_since(store)

    p.write("people.csv", others)
    assert p.pipeline.erase(["4711", ANN]).receipt
    assert json.loads(store.read(first))["spec"] == json.loads(whole)["spec"]
    assert sorted(len(Plan.loads(store.read(name), "{}")._lookups["people"]) for name in store.objects("plans")) == [
        0,
        1,
    ]

    p.write("people.csv", others + theirs)
    p.pipeline.up()
    assert store.read(first) == whole


def test_a_letter_that_another_reader_holds_stops_the_receipt_and_goes_when_it_turns_up(site, monkeypatch):
    p = site(SPEC)
    stream(p, visit("a", ANN, n=-1), visit("b", BOB, n=-1))
    monkeypatch.setattr(reading, "IDLE_SECONDS", 0)
    target = p.pipeline.target
    with Leases(clients.pubsub(target), target.dead_letter_subscription) as leases:
        leases.hold(clients.pubsub(target).pull(target.dead_letter_subscription, 1).ack_ids)
        with pytest.raises(HeadraceError, match="Another reader holds 2 dead letters"):
            p.pipeline.erase(ANN)
    assert [json.loads(letter.data)["who"] for letter in p.pipeline.dead_letters()] == [BOB]
    assert p.pipeline.erase(ANN).dead_letters == 0 and p.holders(ANN) == []
    assert p.pipeline.redrive().redriven == 1


@pytest.mark.parametrize("step", ["save_bundles", "collect"])
def test_a_replay_whose_files_an_erasure_discards_starts_again(site, monkeypatch, step):
    p = site(SPEC)
    stream(p, visit("a", ANN), visit("b", BOB))
    erase_once(monkeypatch, p, step, after=step != "collect")
    assert [(day.status, day.raw) for day in p.pipeline.replay(pending=True)] == [("published", 1)]
    assert [row["id"] for row in p.query(ROWS)] == ["b"]


def test_a_dry_run_that_an_erasure_overtakes_starts_again(site, monkeypatch):
    p = site(SPEC)
    stream(p, visit("a", ANN), visit("b", BOB))
    judged = judging.judged

    def erase_first(*arguments):
        monkeypatch.setattr(judging, "judged", judged)
        p.pipeline.erase(ANN)
        return judged(*arguments)

    monkeypatch.setattr(judging, "judged", erase_first)
    assert [(day.raw, day.kept) for day in p.pipeline.replay("2024-03-01", dry_run=True)] == [(1, 1)]


def erase_once(monkeypatch, p, step, after):
    original = getattr(steps, step)

    def erasing(*arguments):
        monkeypatch.setattr(steps, step, original)
        if after:
            original(*arguments)
        p.pipeline.erase(ANN)
        return None if after else original(*arguments)

    monkeypatch.setattr(steps, step, erasing)


def test_an_interrupted_search_carries_on_from_its_checkpoints(site, monkeypatch):
    p = site(SPEC)
    stream(p, *(visit(f"b{day}", BOB, day) for day in (1, 2, 3)), visit("a", ANN, 4))
    p.pipeline.load([p.write("theirs.jsonl", [visit("f", ANN, 5)]), p.write("other.jsonl", [visit("g", BOB, 6)])])
    monkeypatch.setattr(steps, "BUNDLE_BYTES", 1)
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    find, searched = removal.find, []

    def finding(job, eraser, items, *rest):
        if len(searched) == 2:
            searched.append(None)
            raise KeyboardInterrupt
        searched.extend(item.day.day for item in items)
        return find(job, eraser, items, *rest)

    monkeypatch.setattr(search.removal, "find", finding)
    with pytest.raises(KeyboardInterrupt):
        p.pipeline.erase(ANN)
    done = p.pipeline.erase(ANN)
    assert (done.records, done.files_removed) == (2, 1)
    assert [searched.count(day) for day in (1, 2, 3, 6)] == [1, 1, 1, 1]
    assert p.holders(ANN) == [] and not list(p.home.glob("archive/visits/searches/*/*"))
    assert [row["id"] for row in p.query(ROWS)] == ["b1", "b2", "b3", "g"]


def test_dead_letters_and_killed_loads_expire_with_the_archive(site, monkeypatch):
    p = site(SPEC + "retention: {archive: 30d}")
    stream(p, visit("old-letter", ANN, n=-1))
    p.pipeline.replay(pending=True)
    stream(p, visit("of-a-pending-day", BOB, 2, n=-1))
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Loads, "finish", die)
        p.pipeline.load(p.write("killed.jsonl", [visit("killed-row", CY, 3)]))
    assert p.pipeline.tidy().dead_letters_expired == 0 and p.holders("killed-row")

    monkeypatch.setattr(expiry, "now", lambda: datetime.now(UTC) + timedelta(days=31))
    with monkeypatch.context() as patch:
        patch.setattr(Loads, "attempted_since", lambda loads, _: loads.unfinished())
        assert p.pipeline.tidy().dead_letters_expired == 1 and p.holders("killed-row")
    p.pipeline.tidy()
    assert [json.loads(letter.data)["id"] for letter in p.pipeline.dead_letters()] == ["of-a-pending-day"]
    assert p.holders("old-letter") == p.holders("killed-row") == []

    [day] = p.pipeline.load(p.folder / "killed.jsonl")
    assert (day.status, day.kept) == ("published", 1)
    loads = startup.prepare(p.spec, p.pipeline.target).archive.loads
    assert loads.attempted_since(datetime.now(UTC) - timedelta(hours=1)) == loads.every_finished()
