import gzip
import json
import threading
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest

from headrace import Publisher
from headrace.errors import UsageError
from headrace.replay.erase import rows, values
from headrace.replay.rebuild import days, judging
from headrace.services.storage.folder import FolderStore
from tests.support import decoding, schemas

pytestmark = pytest.mark.long

ANN, BOB, CY = "ann.marker@example.com", "bob@example.com", "cy@example.com"
SPEC = """
name: visits
key: [id]
time: at
keep: {latest: n}
subject: who
columns: {id: STRING, at: TIMESTAMP, who: STRING, n: INT64}
rules: {n is positive: n > 0}
checks:
  volume_band: 3
  sql: {nothing huge: 'SELECT who FROM visits_daily WHERE event_date = @run_date AND n > 100'}
reports:
  people:
    lookback: 1d
    sql: SELECT DISTINCT who FROM visits_daily WHERE event_date BETWEEN @run_date - 1 AND @run_date
"""
ROWS = "SELECT id, who, n FROM visits ORDER BY id"


def visit(id, who, day=1, n=1):
    return {"id": id, "at": f"2024-03-0{day}T10:00:00Z", "who": who, "n": n}


def stream(p, *events):
    p.publish(list(events))
    return p.pipeline.consume(until_idle=True)


def others(p):
    return [row for row in p.query(ROWS) if row["who"] != ANN]


def test_an_erased_person_is_in_no_file_whatever_is_sent_again(site):
    p = site(SPEC)
    pipeline = p.pipeline
    sent = [visit("s1", ANN), visit("s2", BOB), visit("s3", ANN, n=-1), visit("s4", BOB, n=-1), visit("s5", CY, 2)]
    sent += [f'{{"who": "{ANN}", "cut'.encode(), gzip.compress(json.dumps(visit("z", ANN)).encode())[:-9]]
    sent += [f'{{"who": "x{ANN}x", "cut'.replace("marker", "other").encode(), {"id": "s6", "who": ANN, "at": "soon"}]
    stream(p, *sent)
    first = p.write("first.jsonl", [visit("f1", ANN, 3), visit("f2", BOB, 3)])
    second = p.write("second.csv", f"id,at,who,n\nf3,2024-03-03 10:00,{ANN},1\nf4,2024-03-03 10:00,{CY},1\n")
    held = p.write("held.jsonl", [visit("h1", ANN, 4, 500), visit("h2", BOB, 4, 500)])
    clean = p.write("clean.jsonl", [visit("c1", BOB, 5)])
    pipeline.load([first, clean])
    pipeline.load(second, replace=True)
    assert [day.status for day in pipeline.load(held)] == ["held"]
    pipeline.replay(pending=True)
    p.publish([visit("w1", ANN), visit("w2", BOB, 6)])
    before, untouched = others(p), set(p.home.glob("archive/visits/e1/dt=2024-03-0[25]/*"))

    planned = pipeline.erase(ANN, dry_run=True)
    assert ANN in str(p.query(ROWS)) and not list(p.home.glob("archive/visits/erasures/*"))
    done = pipeline.erase(ANN)

    assert vars(planned) | {"dry_run": False, "receipt": done.receipt} == vars(done)
    assert (done.records, done.by_mention, done.rows, done.files_removed, done.dead_letters) == (8, 2, 2, 3, 4)
    assert p.query(ROWS) == before
    assert untouched == set(p.home.glob("archive/visits/e1/dt=2024-03-0[25]/*"))
    assert json.loads(Path(done.receipt).read_text())["records"] == 8
    status = pipeline.status()
    assert (status.held, status.pending, status.warnings) == ([date(2024, 3, 4)], [], [])
    assert [row["who"] for row in p.query("SELECT who FROM visits__held_20240304")] == [BOB]
    assert {row["who"] for row in p.query("SELECT who FROM people WHERE event_date = '2024-03-02'")} == {BOB, CY}
    assert len(pipeline.dead_letters()) == 2

    assert stream(p, *sent).erased == 6
    [day] = pipeline.load(second, replace=True)
    assert (day.status, day.raw, day.erased) == ("published", 1, 1)
    pipeline.load(p.write("again.jsonl", [visit("f1", ANN, 3), visit("f4", CY, 3)]))
    p.write_spec(SPEC.replace("key: [id]", "key: [id, who]"))
    pipeline.replay(all=True)
    assert p.query(ROWS) == [*before, {"id": "w2", "who": BOB, "n": 1}]
    for day in (1, 2, 3, 5, 6):
        assert pipeline.audit(f"2024-03-0{day}").adds_up
    pipeline.tidy()
    p.stop()
    assert p.holders(ANN) == [] and p.holders("marker") == []
    assert "warehouse.duckdb" in p.holders(BOB)
    p.restart()
    assert p.query(ROWS)[:-1] == before and len(pipeline.dead_letters()) == 4


def test_no_check_holds_it_another_copy_wins_and_an_emptied_day_publishes_empty(site):
    p = site(SPEC.replace("volume_band: 3", "volume_band: 0.5"))
    stream(p, visit("a", ANN, 1, 2), visit("a", BOB, 1, 1), visit("b", ANN, 2))
    p.pipeline.replay(pending=True)
    p.pipeline.erase([ANN])
    assert p.query("SELECT id, who FROM visits_daily") == [{"id": "a", "who": BOB}]
    assert [(day.raw, day.kept) for day in p.pipeline.status().days] == [(1, 1), (0, 0)]
    assert p.pipeline.audit("2024-03-01").adds_up and p.pipeline.audit("2024-03-02").adds_up


def test_it_publishes_nothing_that_was_pending_or_held(site):
    p = site(SPEC)
    p.pipeline.load(p.write("good.jsonl", [visit("a", ANN), visit("b", BOB), visit("c", ANN, 2), visit("d", CY, 2)]))
    p.pipeline.load(p.write("bad.jsonl", [visit("e", CY, n=500)]), replace=True)
    stream(p, visit("f", CY, 2, 500))
    p.pipeline.erase(ANN)
    assert [row["id"] for row in p.query("SELECT id FROM visits_daily ORDER BY id")] == ["b", "d"]
    status = p.pipeline.status()
    assert (status.held, status.pending) == ([date(2024, 3, 1)], [date(2024, 3, 2)])
    p.pipeline.replay("2024-03-01", withdraw_replacement=True)
    assert p.pipeline.audit("2024-03-01").adds_up


def test_a_file_whose_only_timed_rows_are_erased_is_not_blamed_on_the_spec(site):
    p = site(SPEC)
    p.pipeline.erase(ANN)
    assert p.pipeline.load(p.write("in.jsonl", [visit("a", ANN), visit("b", BOB) | {"at": "soon"}])) == []


def test_later_events_of_the_same_person_are_kept(site):
    p = site(SPEC)
    tomorrow = {"at": (datetime.now(UTC) + timedelta(days=1)).isoformat()}
    stream(p, visit("a", ANN) | tomorrow)
    p.pipeline.erase(ANN)
    counts = stream(p, visit("b", ANN) | tomorrow, visit("c", ANN))
    assert (counts.received, counts.erased) == (1, 1)
    p.pipeline.replay(pending=True)
    assert [row["id"] for row in p.query(ROWS)] == ["b"]


BATCHES = """
name: visits
time: at
subject: who
message: {compression: gzip, split: batch%s}
columns: {id: STRING, at: TIMESTAMP, who: STRING, n: INT64, app: {type: STRING, envelope: app}}
rules: {n is positive: n > 0}
"""
AVRO = json.dumps(
    {
        "type": "record",
        "name": "Batch",
        "fields": [
            {"name": "app", "type": "string"},
            {"name": "owner", "type": "string"},
            {
                "name": "batch",
                "type": {
                    "type": "array",
                    "items": json.loads(
                        schemas.avro_schema(dict.fromkeys(["id", "at", "who"], "string") | {"n": "long"})
                    ),
                },
            },
        ],
    }
).encode()


@pytest.mark.parametrize("binary", [False, True])
def test_the_other_records_of_a_batch_survive_with_their_ids_and_envelope(site, binary):
    p = site(BATCHES % (", format: avro, schema: batch.avsc" * binary), batch_avsc=AVRO)
    events = [visit("a", ANN), visit("b", BOB), visit("c", CY, 2), visit("d", ANN, 2), visit("e", BOB, 2, -1)]
    encode = schemas.avro_encoder(AVRO) if binary else lambda batch: json.dumps(batch, indent=1).encode()
    body = gzip.compress(encode({"app": "shop", "owner": ANN, "batch": events}))
    stream(p, body)
    p.pipeline.replay(pending=True)
    stored = "SELECT * FROM visits_daily WHERE who != 'ann.marker@example.com' ORDER BY id"
    before = p.query(stored)

    assert p.pipeline.erase(ANN).records == 2
    assert (stream(p, body).erased, p.pipeline.redrive().redriven, stream(p).received) == (2, 2, 6)
    assert [(day.raw, day.kept) for day in p.pipeline.replay(all=True)] == [(2, 1), (4, 1)]
    assert p.query(stored) == before and len(p.query(ROWS)) == 2
    p.pipeline.erase(CY)
    assert p.query(stored) == before[:1] and p.pipeline.audit("2024-03-02").adds_up
    p.stop()
    assert p.holders(ANN) == p.holders(CY) == []


def test_an_attribute_of_a_batch_that_mentions_them_goes_unless_a_column_reads_it(site):
    p = site((BATCHES % "").replace("envelope: app", "attribute: app"))
    with Publisher(p.folder / "pipeline.yaml") as events:
        events.publish({"batch": [visit("a", ANN), visit("b", BOB, n=-1)]}, {"by": ANN, "app": CY, "shop": "north"})
    p.pipeline.consume(until_idle=True)
    p.pipeline.erase([ANN, CY])
    [letter], [copy] = p.pipeline.dead_letters(), p.pipeline.trace("2024-03-01", "TRUE")
    assert letter.attributes == copy.attributes == {"app": CY, "shop": "north"}
    p.stop()
    assert p.holders(ANN) == []


@pytest.mark.parametrize("kind", ["avro", "protobuf"])
def test_a_broken_binary_message_goes_though_letters_touch_the_value(site, kind):
    """Avro writes the length 36 as "H", and Protobuf the length 65 as "A" and the tag of a sixth field as "0"."""
    people, fields = ["u" * 36, "v" * 65, "w" * 200], dict.fromkeys(["a", "b", "c", "d", "who"], "string")
    if kind == "avro":
        schema, message = schemas.avro_schema(fields | {"n": "long"}), "{format: avro, schema: schema}"
        encode = schemas.avro_encoder(schema)
    else:
        schema = schemas.descriptor_set({"Event": fields | {"n": "int64"}})
        encode, message = schemas.protobuf_encoder(schema), "{format: protobuf, schema: schema, type: shop.Event}"
    p = site(f"name: visits\nsubject: who\nmessage: {message}\ncolumns: {{who: STRING}}", schema=schema)
    broken = [encode(dict.fromkeys(fields, "") | {"who": who, "n": 24}) + b"\xff" for who in [*people, "u" * 37]]
    stream(p, *broken)
    assert p.pipeline.erase(people).by_mention == 3
    assert [letter.data for letter in p.pipeline.dead_letters()] == broken[3:]


def test_a_value_and_the_tag_after_it_are_not_taken_for_another_subject(site):
    """Protobuf writes the tag of a sixth field that is a text as "2"."""
    fields = dict.fromkeys(["who", "b", "c", "d", "friend", "note"], "string")
    schema = schemas.descriptor_set({"Event": fields})
    message = "{format: protobuf, schema: schema, type: shop.Event}"
    p = site(f"name: visits\nsubject: who\nmessage: {message}\ncolumns: {{who: STRING, note: STRING}}", schema=schema)
    events = [{"friend": "user-1", "note": "stays"}, {"friend": "user-12"}, {"note": "met user-12 today"}]
    stream(p, *map(schemas.protobuf_encoder(schema), events))
    assert p.pipeline.erase(["user-12"]).by_mention == 2
    assert p.query("SELECT note FROM visits") == [{"note": "stays"}]


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    ("owner", "name", "call"),
    [(rows, "amend", 1), (rows, "amend", 2), (FolderStore, "delete", 4), (days.Rebuild, "settle_after_erasure", 1)],
)
def test_a_stopped_erasure_loses_no_one_else_and_finishes_when_run_again(site, monkeypatch, owner, name, call):
    p = site(SPEC)
    stream(p, visit("a", ANN), visit("b", BOB), visit("c", CY, 2))
    p.pipeline.replay(pending=True)
    before, calls, function = others(p), iter(range(call, 0, -1)), getattr(owner, name)

    def dying(*arguments):
        if next(calls, 1) == 1:
            raise Killed
        return function(*arguments)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(owner, name, dying)
        p.pipeline.erase(ANN)
    assert others(p) == before and "has not finished" in p.pipeline.status().warnings[0]
    p.pipeline.erase(ANN)
    status = p.pipeline.status()
    assert (p.query(ROWS), status.pending, status.warnings) == (before, [], [])
    p.stop()
    assert p.holders(ANN) == []


def test_a_rebuild_removes_what_was_stored_after_the_erasure(site):
    p = site(SPEC)
    p.pipeline.erase(ANN)
    decoding.archive(p, [visit("a", ANN), visit("b", BOB)])
    [day] = p.pipeline.replay(pending=True)
    assert (day.status, day.raw) == ("published", 1)
    assert p.holders(ANN) == [] and p.pipeline.status().pending == []


@pytest.mark.parametrize("spec", [SPEC, SPEC.replace("key: [id]", "key: [id, n]")], ids=["in place", "new epoch"])
def test_a_replay_that_began_earlier_cannot_publish_them(site, monkeypatch, spec):
    p = site(SPEC)
    stream(p, visit("a", ANN), visit("b", BOB))
    eraser = type(p.pipeline)(p.write("same.yaml", SPEC))
    judged = judging.judged

    def erase_first(*arguments):
        monkeypatch.setattr(judging, "judged", judged)
        eraser.erase(ANN)
        return judged(*arguments)

    monkeypatch.setattr(judging, "judged", erase_first)
    p.write_spec(spec)
    assert [(day.status, day.raw) for day in p.pipeline.replay(all=True)] == [("published", 1)]
    p.stop()
    assert p.holders(ANN) == []


def test_a_running_consumer_learns_of_it(site):
    p = site(SPEC + "stream: {window: 20ms}")
    stop, sent = threading.Event(), []
    consumer = threading.Thread(target=p.pipeline.consume, kwargs={"stop": stop})
    consumer.start()

    def send_more(_):
        sent.append(f"b{len(sent):04}")
        p.publish([visit(f"a{len(sent)}", ANN), visit(sent[-1], BOB)])

    while not p.query(ROWS):
        send_more(None)
    p.pipeline.erase(ANN, on_progress=send_more)
    send_more(None)
    stop.set()
    consumer.join()
    stream(p)
    assert [row["id"] for row in p.query(ROWS)] == sent
    p.stop()
    assert p.holders(ANN) == []


def test_a_number_is_a_mention_only_after_the_subjects_field_name(site):
    p = site(SPEC.replace("who: STRING", "who: INT64"))
    broken = [b"who=1500001", b"150000", b'{"n": 77, "who']
    guest = visit("guest", None, n=77) | {"amount": 150000}
    stream(p, b"who=150000&x", b'{"who": 77, "address": "Main', visit("a", "77"), *broken, guest)
    done = p.pipeline.erase(["150000", " 077 "])
    assert (done.records, done.by_mention, done.unmatched) == (3, 2, [])
    assert [letter.data for letter in p.pipeline.dead_letters()] == broken
    assert p.query(ROWS) == [{"id": "guest", "who": None, "n": 77}]


@pytest.mark.parametrize(
    "text",
    [
        f"{ANN}\n\n{CY}",
        f'\ufeffWho\r\n {ANN} \r\n"{CY}"\r\n',
        f"Requests of March\nticket;WHO\n1;{ANN}\n;\n2;{CY}\n",
        f"\ufeff{ANN}\r\n\ufeff{CY}\r\n",
        f"ticket\twho\n1\t{ANN}\n2\t{CY}\n",
        f'"note", "who"\n"two\nlines", "{ANN}" \n"a, b", {CY},\n',
    ],
)
def test_a_file_of_values_may_be_a_list_or_a_table(project, text):
    p = project(SPEC, up=False)
    assert [*values.read(p.spec, [], str(p.write("people.csv", text)))] == [ANN, CY]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f'{ANN}\n"{BOB}\n{CY}\n', "Line 2 .* double quote"),
        (f'"{ANN}\n{BOB}"\n', "Line 1 .* double quote"),
        (f'who,note\n{ANN},"two\nlines"\n{BOB},"open\n{CY},\n', "Line 4 .* double quote"),
        ("x" * 200_000, "Line 1 .* too long"),
        ("who\nSmith, Ann\n", "Line 2 .* more values than its header"),
        (f"who\n{ANN};{CY}\n", "Line 2 .* more values than its header"),
        (f"name,who\nSmith, Ann,{ANN}\n", "Line 2 .* more values than its header"),
        ("who\n42\n1.23457E+11\n", "line 3 .* exponent"),
        (f"{ANN}\n\u200b{CY}\n", "line 2 .* invisible"),
        (f"'{ANN}'\n", "line 1 .* single quotes"),
        (f"who,WHO\n{ANN},{CY}\n", "names who twice"),
    ],
    ids=range(11),
)
def test_a_file_that_would_miss_someone_or_name_someone_else_is_refused(project, text, words):
    p = project(SPEC, up=False)
    with pytest.raises(UsageError, match=words) as refused:
        values.read(p.spec, [], str(p.write("people.csv", text)))
    assert "example.com" not in str(refused.value)


def test_bad_input_is_refused_and_removes_nothing(site):
    p = site(SPEC.replace("who: STRING", "who: INT64"))
    stream(p, visit("a", 7))
    p.write("two.csv", "7,8\n")
    for arguments, words in [
        (["7", " "], "Value 2 is empty"),
        (["7", ANN], "Value 2 cannot be an INT64"),
        ([], "Give the values"),
        (["7", "--from", "two.csv"], "Line 1 of two.csv has several values"),
        (["7", "--from", "missing.txt"], "Cannot read missing.txt"),
    ]:
        stderr = p.call("erase", *arguments, "--yes", status=2).stderr
        assert words in stderr and ANN not in stderr
    assert "pass --yes" in p.run("erase", "7", status=2, input="").stderr
    p.write("plain.yaml", SPEC.replace("subject: who", ""))
    with pytest.raises(UsageError, match="no `subject`"):
        type(p.pipeline)(p.folder / "plain.yaml").erase("7")
    assert len(p.query(ROWS)) == 1 and not list(p.home.glob("archive/visits/erasures/*"))
    assert "Value 1 matches nothing" in p.call("erase", "8", "--dry-run").stderr
    assert "Erased 1 subject," in p.run("erase", "7", input="y\n").stdout and p.query(ROWS) == []


def test_a_damaged_object_is_named_and_leaves_no_receipt(site):
    p = site(SPEC)
    stream(p, visit("a", ANN), visit("b", ANN, 2))
    [damaged] = p.home.glob("archive/visits/e1/dt=2024-03-02/*")
    damaged.write_bytes(damaged.read_bytes()[:-20])
    assert damaged.name in p.call("erase", ANN, "--yes", status=1).stderr
    assert p.query(ROWS) == [] and not list(p.home.glob("archive/visits/erasures/*.receipt"))
