"""The transforms in this process, fed as Dataflow feeds them, writing to real local services."""

import threading
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from types import SimpleNamespace

import apache_beam as beam
import pyarrow as pa
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing import test_stream
from apache_beam.transforms.window import TimestampedValue
from google.pubsub_v1.types import PubsubMessage

from headrace.archive import objects
from headrace.archive.epoch import Archive
from headrace.consumer import steps
from headrace.consumer.append import appender
from headrace.consumer.batches import ArrowCoder
from headrace.consumer.dataflow import parcels
from headrace.consumer.dataflow.graph import carry_singles
from headrace.consumer.dedupe import step
from headrace.consumer.local_runner.counts import Counts
from headrace.consumer.local_runner.idle import Idleness
from headrace.consumer.local_runner.intake import Intake
from headrace.consumer.local_runner.rounds import Rounds
from headrace.consumer.local_runner.run import run
from headrace.consumer.pipeline import Layout, archive_round, carry_archived
from headrace.consumer.windows import RoundWindows
from headrace.services import clients, in_flight
from headrace.services.beam_internals.direct_runner import run_in_rounds
from headrace.services.pubsub import Leases
from headrace.services.storage.folder import FolderStore
from headrace.tables.startup import prepare
from tests.consumer.support import SPEC, dead_letters, payment, payments
from tests.faults.rig import wait_for
from tests.support.project import encoded

CLOUD_SPEC = SPEC + "gcp: {project: some-project, region: us-central1, bucket: some-bucket, shards: 3}"
NOON = datetime(2024, 1, 15, 12, tzinfo=UTC).timestamp()


def single(number, event, second):
    message = PubsubMessage(data=encoded(event), message_id=str(number))
    return TimestampedValue(PubsubMessage.serialize(message), NOON + second)


def one_by_one(*script):
    """Each message is a bundle of its own; a number moves the watermark to that second."""
    stream = test_stream.TestStream()
    for item in script:
        stream = stream.advance_watermark_to(NOON + item) if isinstance(item, int) else stream.add_elements([item])
    return stream.advance_watermark_to_infinity()


def all_at_once(messages):
    return beam.Create(range(len(messages))) | beam.Map(messages.__getitem__).with_output_types(bytes)


def carry_all(p, source, runner="BundleBasedDirectRunner"):
    pipeline = beam.Pipeline(runner, PipelineOptions([], streaming=runner != "FnApiRunner"))
    carry_singles(pipeline | source.with_output_types(bytes), prepare(p.spec, p.target))
    result = pipeline.run(test_runner_api=False)
    result.wait_until_finish()
    return result


def archived(p):
    found = prepare(p.spec, p.target).archive.sources(date(2024, 1, 15)).objects
    return found, {
        id for batch in objects.read(clients.store(p.target), found) for id in batch["message_id"].to_pylist()
    }


def intercept_appends(monkeypatch, around):
    def intercepted(target, table):
        return SimpleNamespace(append=lambda rows: around(rows, appender(target, table).append))

    monkeypatch.setattr(step, "appender", intercepted)


def test_single_messages_make_few_objects_and_even_years_late_none_is_dropped(project, monkeypatch):
    p = project(CLOUD_SPEC)
    monkeypatch.setattr(parcels, "time", SimpleNamespace(time=lambda: NOON))
    first_window = [single(number, payment(f"p{number:02}"), number / 10) for number in range(20)]
    late = single(21, payment("late"), -1_000 * 86_400)
    carry_all(p, all_at_once([*first_window, single(20, payment("p00", 2), 11), late]), "FnApiRunner")
    assert payments(p, "pay_live") == [("late", 1), *((f"p{number:02}", 1) for number in range(20))]
    found, ids = archived(p)
    assert ids == {str(number) for number in range(22)}
    assert len(found) == 1


def test_no_element_outgrows_its_limit_when_tiny_messages_make_wide_rows(project):
    columns = "".join(f"  n{number}: NUMERIC\n" for number in range(220))
    p = project(SPEC.replace("rules:", columns + "rules:"))
    job = prepare(p.spec, p.target)
    sent = [single(number, payment(f"p{number}"), 0).value for number in range(25_000)]
    batches = steps.decodable_batches(parcels.to_messages(sent, [1] * len(sent)), job)
    sharded = [pair for batch in batches for pair in step.shard_by_key(steps.decode(batch, job), 1)]
    grouped = list(steps.even_rows(("shard", (rows for _, rows in sharded))))
    assert sum(len(rows) for _, rows in grouped) == 25_000
    assert max(len(ArrowCoder().encode(rows)) for _, rows in sharded + grouped) < 33_000_000


def test_the_days_of_one_batch_are_uploaded_side_by_side(project, monkeypatch):
    p = project(SPEC)
    job, together, create = prepare(p.spec, p.target), threading.Barrier(5, timeout=60), FolderStore.create
    monkeypatch.setattr(FolderStore, "create", lambda *given: (together.wait(), create(*given))[1])
    sent = [single(day, payment("a", day=day), 0).value for day in range(10, 15)]
    steps.archive(steps.decode(parcels.to_messages(sent, [1] * 5), job))
    assert [day.day for day in job.archive.days()] == list(range(10, 15))


def test_bundles_retried_before_and_after_each_write_lose_and_double_nothing(project, monkeypatch):
    p = project(CLOUD_SPEC)
    calls, write = Counter(), Archive.write
    # Only the direct runner retries a bundle, and it never ends a job with windows in processing time.
    windows = RoundWindows(timedelta(seconds=10))
    monkeypatch.setattr(Layout, "on_dataflow", lambda _: Layout(windows.length, windows, windows, 1, 1_000))

    def fail_twice(name, call):
        """Of every three tries, one fails before the work and one after it."""
        calls[name] += 1
        result = None if calls[name] % 3 == 1 else call()
        if calls[name] % 3:
            raise ConnectionError(name)
        return result

    def append_after_archive(rows, append):
        assert set(rows["_message_id"].to_pylist()) <= archived(p)[1]
        return fail_twice("append", lambda: append(rows))

    monkeypatch.setattr(Archive, "write", lambda *given: fail_twice("archive", lambda: write(*given)))
    intercept_appends(monkeypatch, append_after_archive)
    first, second = [single(1, payment("a"), 0), single(2, b"?", 1)], [single(3, payment("a", 2), 12)]
    carry_all(p, one_by_one(*first, 10, *second, single(4, payment("b"), 13)))

    assert calls == {"archive": 6, "append": 6}
    assert payments(p) == [("a", 1), ("b", 1)]
    assert payments(p, "pay_live") == [("a", 1), ("a", 1), ("b", 1), ("b", 1)]
    assert list(dead_letters(p, 1)) == [b"?"]


def test_a_refused_row_is_dead_lettered_with_its_bytes_and_counted_on_a_runner_that_encodes_elements(
    project, monkeypatch
):
    def refuse_sevens(rows, append):
        amounts = rows["amount"].to_pylist()
        append(rows.filter(pa.array([amount != 7 for amount in amounts])))
        return {index: "no sevens" for index, amount in enumerate(amounts) if amount == 7}

    p = project(CLOUD_SPEC)
    intercept_appends(monkeypatch, refuse_sevens)
    monkeypatch.setattr(Archive, "sources", lambda *_: pytest.fail("a refused row must not cause a listing"))
    events = [payment("a", 7), payment("a", 2), payment("a", 3), payment("b"), payment("c", 13), payment("d", -1)]
    messages = [single(number, event, number) for number, event in enumerate(events)]
    result = carry_all(p, all_at_once(messages), "FnApiRunner")

    assert payments(p, "pay_live") == [("a", 2), ("b", 1)]
    assert dead_letters(p, 2) == {encoded(events[0]): "no sevens", encoded(events[5]): "not_negative"}
    counters = {each.key.metric.name: each.committed for each in result.metrics().query()["counters"]}
    reasons = [counters.pop(name) for name in list(counters) if name.startswith("rejected for ")]
    assert counters == {"received": 6, "written": 2, "duplicates": 1, "rejected": 2, "filtered": 1}
    assert reasons == [1, 1]


def test_a_round_is_not_acknowledged_when_the_pipeline_drops_a_message_in_silence(project, monkeypatch):
    monkeypatch.setattr(
        "headrace.consumer.local_runner.rounds.archive_round", lambda pulled, job: archive_round([pulled[0][1:]], job)
    )
    p = project(SPEC)
    p.publish([payment("a"), payment("b")])
    job, pubsub, subscription = prepare(p.spec, p.target), clients.pubsub(p.target), p.target.subscription
    with Leases(pubsub, subscription) as leases:
        intake = Intake(leases, job.decoder, timedelta(seconds=1), threading.Event(), None)
        intake.pull(pubsub, subscription)
        rounds = Rounds(job, intake, Counts("pay"))
        with pytest.raises(RuntimeError, match="Of a round of 2 messages, 1 are accounted for"):
            run_in_rounds(rounds, steps.Judged, lambda each: carry_archived(each, job, Layout.in_process(job)))
        intake.close()
        rounds.close()
    assert len(pubsub.pull(subscription, 1).messages) == 2


def test_a_backlog_closes_rounds_at_their_bound_without_waiting_for_the_window(project, monkeypatch):
    monkeypatch.setattr("headrace.consumer.local_runner.intake.ROUND_MESSAGES", 1_000)
    monkeypatch.setattr("headrace.consumer.local_runner.intake.REPLIES_AT_ONCE", 1)
    p = project(SPEC + "stream: {window: 1h, dedupe_for: 1d}")
    p.publish([payment(f"p{number % 2_500:04}", 100 + number) for number in range(4_000)])
    sizes = []
    intercept_appends(monkeypatch, lambda rows, append: sizes.append(len(rows)) or append(rows))
    run(p.spec, p.target, Counts("pay"), threading.Event(), Idleness(None))
    assert sizes == [1_000, 1_000, 500]
    assert payments(p, "pay_live") == [(f"p{number:04}", 100 + number) for number in range(2_500)]


def test_the_next_round_is_archived_while_one_is_appended_and_an_erasure_would_wait_for_it(project, monkeypatch):
    monkeypatch.setattr("headrace.consumer.local_runner.intake.ROUND_MESSAGES", 1_000)
    monkeypatch.setattr("headrace.consumer.local_runner.intake.REPLIES_AT_ONCE", 1)
    monkeypatch.setattr(in_flight, "LONGEST_WAIT_SECONDS", 0)
    p, seen = project(SPEC), []
    p.publish([payment(f"p{number:04}") for number in range(2_000)])

    def once_all_is_archived(rows, append):
        wait_for("the second round", lambda: len(archived(p)[1]) == 2_000)
        seen.append(in_flight.wait(p.target, None))
        return append(rows)

    intercept_appends(monkeypatch, once_all_is_archived)
    run(p.spec, p.target, Counts("pay"), threading.Event(), Idleness(None))
    assert seen == [False, False] and in_flight.wait(p.target, None)
    assert payments(p, "pay_live") == [(f"p{number:04}", 1) for number in range(2_000)]
