"""`trace`."""

import gzip
import json
from datetime import UTC, datetime

from tests.answers.conftest import COLUMNS, event
from tests.support.project import encoded


def test_each_copy_is_shown_with_why_it_won_or_lost(shop, caplog):
    made = shop(COLUMNS + "unique: per_day\nkeep: {latest: n}\nwhere: n != 0")
    copies = [event("a", 1, n) for n in (5, 999, 0, "many", 999)]
    made.load(*copies, event("b", 1), event("a", 2, 5))

    traced = made.pipeline.trace("2024-01-01", "n = 5")
    assert [each.data for each in traced] == list(map(encoded, copies))
    assert [each.outcome for each in traced] == ["duplicate", "kept", "filtered", "rejected", "duplicate"]
    assert ["higher n" in traced[0].reason, "came first" in traced[4].reason] == [True, True]
    assert made.rows("SELECT _message_id FROM orders_daily WHERE n = 999") == [(traced[1].message_id,)]
    assert {each.source for each in traced} == {str(made.project.folder / "in.jsonl")}

    assert made.pipeline.trace("2024-01-01", "id = 'b' AND CAST(id AS INT64) = 1") == []
    assert "--where fails on" in caplog.text


def test_a_record_that_the_transform_fails_on_is_shown_as_it_was_given(local_shop):
    made = local_shop(COLUMNS + "message: {compression: gzip, split: true}")
    made.project.write("steps.py", "def check(event):\n    return event | {'n': 1 // event['n']}\n")
    made.project.write_spec((made.project.folder / "pipeline.yaml").read_text() + "\ntransform: steps.py:check")
    made.project.publish([gzip.compress(json.dumps([event("a", 1, 0)]).encode())])
    made.pipeline.consume(until_idle=True)
    [copy] = made.pipeline.trace("2024-01-01", "TRUE")
    assert (copy.outcome, json.loads(copy.record)) == ("rejected", event("a", 1, 0))


def test_a_batch_is_traced_by_its_records_and_a_broken_one_by_its_bytes(local_shop):
    made = local_shop(COLUMNS + "unique: per_day\nmessage: {compression: gzip, split: true}")
    batch = gzip.compress(json.dumps([event("a", 1), event("a", 2), event("a", 2, 7)]).encode())
    made.project.publish([batch, batch[:-9]])
    made.pipeline.consume(until_idle=True)

    traced = made.pipeline.trace("2024-01-02", "n = 7")
    assert [(each.outcome, json.loads(each.record)["n"], each.data, each.source) for each in traced] == [
        ("kept", 1, batch, "stream"),
        ("duplicate", 7, batch, "stream"),
    ]
    [letter] = made.project.call("dead-letters", "list").value
    day = datetime.fromisoformat(letter["publish_time"]).astimezone(UTC).date()
    [broken] = made.project.call("trace", "--date", day, "--where", "id IS NULL").value
    assert "record" not in broken
    assert [broken[key] for key in ("data_base64", "publish_time", "attributes")] == [
        letter[key] for key in ("data_base64", "publish_time", "attributes")
    ]


def test_copies_are_found_in_batches_where_no_record_meets_the_condition(project, monkeypatch):
    monkeypatch.setattr("headrace.decode.decoder.BATCH_MESSAGES", 2)
    p = project("name: sales\nkey: [id]\nkeep: first\ntime: day\ncolumns: {id: STRING, day: DATE, n: INT64}")
    p.pipeline.load(p.write("a.jsonl", [{"id": id, "day": "2024-03-01", "n": n} for n, id in enumerate("abcdaefa")]))
    found = [(each.message_id[-1], each.outcome) for each in p.pipeline.trace("2024-03-01", "n = 4")]
    assert found == [("1", "kept"), ("5", "duplicate"), ("8", "duplicate")]
