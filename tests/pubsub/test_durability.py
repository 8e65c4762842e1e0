import itertools
import random
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from google.cloud import pubsub_v1

from headrace.infra.local.broker import Broker, ledger, log
from headrace.infra.local.broker.journal import SIGNATURE, Journal, recover
from headrace.infra.local.broker.ledger import Ledger, ranges
from headrace.services import clients
from tests.pubsub.conftest import set_up
from tests.pubsub.host import running
from tests.pubsub.traffic import batch, data_of, drain, numbered


def stored_bytes(target):
    return sum(path.stat().st_size for path in (target.home / "broker").iterdir())


def test_confirmed_publishes_and_acknowledgements_survive_kill(host, target, monkeypatch):
    monkeypatch.setenv("PUBSUB_EMULATOR_HOST", host.address)
    publisher, stop = pubsub_v1.PublisherClient(), threading.Event()
    clients.pubsub(target).publish(target.topic, batch(numbered(100)))
    before = clients.pubsub(target).pull(target.subscription, 5)
    clients.pubsub(target).acknowledge(target.subscription, before.ack_ids[::2])

    def keep_publishing():
        confirmed = {}
        for number in itertools.count(100):
            [data] = numbered(1, number)
            confirmed[publisher.publish(target.topic, data).result()] = data
            if stop.is_set():
                return confirmed

    with ThreadPoolExecutor() as pool:
        publishing = pool.submit(keep_publishing)
        time.sleep(0.5)
        host.kill()
        host.start()
        stop.set()
        confirmed = publishing.result()
    after = drain(target)

    assert after.slice(0, 50).to_pylist() == before.messages.to_pylist()[1::2]
    assert confirmed.items() <= set(zip(after["message_id"].to_pylist(), data_of(after), strict=True))
    assert set(data_of(after)[50:]) == set(confirmed.values())


def test_ids_and_times_rise_across_restarts_when_the_clock_goes_back(target, monkeypatch):
    found = []
    for clock in 1_700_000_000_999_500, 1_600_000_000_000_000:
        monkeypatch.setattr(log, "_now_micros", lambda clock=clock: clock)
        with running(target.home):
            clients.pubsub(target).ensure_topic(target.topic)
            clients.pubsub(target).ensure_subscription(target.subscription, target.topic)
            clients.pubsub(target).publish(target.topic, batch(numbered(1_500, size=300)))
            found += drain(target).to_pylist()
            assert stored_bytes(target) < 2_000

    assert len(found) == 3_000
    for earlier, later in itertools.pairwise(found):
        assert int(earlier["message_id"]) < int(later["message_id"])
        assert (later["publish_time"] - earlier["publish_time"]).total_seconds() == 0.000001


def test_disk_is_freed_only_once_every_subscription_is_done(target, monkeypatch):
    monkeypatch.setattr(log, "SEGMENT_BYTES", 100_000)
    data, slow = numbered(10_000, size=200), target.dead_letter_subscription
    with running(target.home):
        clients.pubsub(target).ensure_topic(target.topic)
        for subscription in target.subscription, slow:
            clients.pubsub(target).ensure_subscription(subscription, target.topic)
        clients.pubsub(target).publish(target.topic, batch(data))
        full = stored_bytes(target)
        assert data_of(drain(target)) == data
        assert stored_bytes(target) >= full
        for _ in range(6):
            clients.pubsub(target).acknowledge(slow, clients.pubsub(target).pull(slow, 5).ack_ids)
        assert stored_bytes(target) < full / 2

    with running(target.home):
        assert data_of(drain(target, subscription=slow)) == data[6_000:]
        assert len(drain(target)) == 0
        assert stored_bytes(target) < 2_000


def test_files_left_by_a_crash_are_removed(target):
    folder = target.home / "broker"
    with running(target.home):
        clients.pubsub(target).ensure_topic(target.topic)
    kept = set(folder.iterdir())
    shutil.copy(next(folder.glob("*.log")), folder / "unnamed.1.log")
    (folder / "half-written.new").write_bytes(b"head")

    Broker(folder).close()
    assert set(folder.iterdir()) == kept


@pytest.mark.parametrize("padding", [b"", bytes(100), b"other bytes" * 9])
def test_a_record_torn_at_any_byte_is_dropped_alone(tmp_path, padding):
    path = tmp_path / "journal"
    with closing(Journal.create(path, b"whole")) as journal:
        intact = journal.size
        journal.append(b"torn apart", sync=False)
    content = path.read_bytes()

    for cut in range(intact + 1, len(content)):
        path.write_bytes(content[:cut] + padding)
        assert recovered(path) == ([b"whole"], True)
        with closing(Journal(path)) as journal:
            journal.append(b"next", sync=False)
        assert recovered(path) == ([b"whole", b"next"], False)


def test_damage_before_the_end_costs_only_its_own_record_and_the_file_is_kept(tmp_path):
    path = tmp_path / "journal"
    with closing(Journal.create(path, b"first")) as journal:
        first_end = journal.size
        journal.append(b"second", sync=False)
    content = path.read_bytes()

    for index in range(first_end):
        path.write_bytes(damaged := flipped(content, index))
        assert recovered(path) == ([b"first"] * (index < len(SIGNATURE)) + [b"second"], True)
        assert path.with_suffix(".damaged").read_bytes() == damaged


def recovered(path):
    records, damaged = recover(path)
    return [record for _, record in records], damaged


def flipped(content, index):
    return content[:index] + bytes([content[index] ^ 0x40]) + content[index:][1:]


def last_record(content):
    """The offset of the last record's header."""
    offset = len(SIGNATURE)
    while (end := offset + 12 + int.from_bytes(content[offset : offset + 4], "little")) < len(content):
        offset = end
    return offset


DAMAGE = {
    "one byte cut": lambda content: content[:-1],
    "a whole record cut": lambda content: content[: last_record(content)],
    "half cut": lambda content: content[: len(content) // 2],
    "emptied": lambda content: b"",
    "deleted": lambda content: None,
    "a flipped bit": lambda content: flipped(content, -1),
    "a flipped length": lambda content: flipped(content, last_record(content)),
    "zeroed": lambda content: content[:-40] + bytes(40),
    "added to": lambda content: content + b"other bytes" * 9,
}


def damage(path, how):
    content = DAMAGE[how](path.read_bytes())
    path.unlink() if content is None else path.write_bytes(content)


@pytest.mark.parametrize("how", DAMAGE)
@pytest.mark.parametrize(("file", "consumed"), [("log", 100), ("log", 50), ("acks", 100)])
def test_damaged_files_are_reported_and_cost_no_later_message_nor_reuse_an_id(
    target, monkeypatch, caplog, how, file, consumed
):
    monkeypatch.setattr(log, "_now_micros", lambda: 1_700_000_000_000_000)
    client, first, later = clients.pubsub(target), numbered(100), numbered(150, 100)
    with running(target.home):
        set_up(target)
        for start in 0, 50:
            client.publish(target.topic, batch(first[start : start + 50]))
        before = client.pull(target.subscription, 5)
        for start in range(0, consumed, 50):
            client.acknowledge(target.subscription, before.ack_ids[start : start + 50])
    [path] = (target.home / "broker").glob(f"*.{file}")
    damage(path, how)

    with running(target.home):
        [warning] = caplog.messages
        assert (target.topic if file == "log" else target.subscription) in warning and "damaged" in warning
        client.publish(target.topic, batch(later))
    with running(target.home):
        after = drain(target)
        assert client.pull(target.subscription, 0).unacknowledged == 0

    assert len(caplog.messages) == 1
    assert data_of(after)[-150:] == later
    assert all(message in before.messages.to_pylist() for message in after.to_pylist()[:-150])
    assert not set(after["message_id"].to_pylist()[-150:]) & set(before.ack_ids)


@pytest.mark.parametrize("how", ["one byte cut", "a whole record cut", "deleted"])
@pytest.mark.parametrize("which", [0, 1, -1])
def test_damage_to_one_segment_of_a_backlog_leaves_the_others(target, monkeypatch, caplog, how, which):
    monkeypatch.setattr(log, "SEGMENT_BYTES", 1_000)
    parts = [numbered(50, start) for start in (0, 50, 100)]
    with running(target.home):
        set_up(target)
        for part in parts:
            clients.pubsub(target).publish(target.topic, batch(part))
    damage(sorted((target.home / "broker").glob("*.log"))[which], how)
    del parts[which]

    with running(target.home):
        assert data_of(drain(target)) == parts[0] + parts[1]
    assert "publish it again" in caplog.text


def test_a_cut_log_is_noticed_by_its_acknowledgements_where_no_mark_was_kept(target, caplog):
    with running(target.home):
        set_up(target)
        clients.pubsub(target).publish(target.topic, batch(numbered(100)))
        drain(target)
    for mark in (target.home / "broker").glob("*.mark"):
        mark.unlink()
    damage(next((target.home / "broker").glob("*.log")), "a whole record cut")

    with running(target.home):
        clients.pubsub(target).publish(target.topic, batch(numbered(150)))
        assert data_of(drain(target)) == numbered(150)
    assert "cut short" in caplog.text


@pytest.mark.parametrize("seed", range(10))
def test_the_ledger_agrees_with_a_deadline_for_each_message(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(ledger, "SHORTEST_REWRITE_BYTES", 100)
    chance, path, start, end = random.Random(seed), tmp_path / "acks", 1_000, 1_150
    Ledger.create(path, start)
    tested, model = Ledger(path), dict.fromkeys(range(start, end), 0)

    for now in range(1, 200):
        near = chance.randrange(start, end - 8)
        chosen = chance.choices(range(near, near + 9), k=chance.randint(1, 9))
        action = chance.choices(["acknowledge", "lease", "restart"], [4, 8, 1])[0]
        if action == "acknowledge":
            tested.acknowledge(ranges(np.array(chosen)))
            model = {position: due for position, due in model.items() if position not in chosen}
        elif action == "lease":
            until = chance.choice([0, now + 5, now + 20])
            tested.postpone(ranges(np.array(chosen)), until)
            model |= dict.fromkeys(model.keys() & chosen, until)
        else:
            tested.close()
            tested, model = Ledger(path), dict.fromkeys(model, 0)

        due = [position for span in tested.due(now, end) for position in range(*span)]
        assert due == [position for position in sorted(model) if model[position] <= now]
        assert tested.leased(start, end, now) == len(model) - len(due)
        assert (tested.oldest, end - tested.acknowledged) == (min(model, default=end), len(model))
    tested.close()
