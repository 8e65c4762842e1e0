"""What is over a limit is refused, under a cap on memory and time."""

import json
import resource
import subprocess
import sys
import threading
from datetime import timedelta
from itertools import pairwise

import pytest

from headrace import limits
from headrace.consumer.local_runner.intake import Intake
from headrace.decode.decoder import Decoder
from headrace.messages import row_bytes
from headrace.services import clients
from headrace.services.pubsub import Leases
from headrace.spec import parse_spec
from tests.support.decoding import messages_of

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the caps"),
]

SPEC = "name: trips\ncolumns: {id: STRING}\n"


def capped(p, *arguments):
    child = p.start(*arguments, stdin=subprocess.DEVNULL)
    resource.prlimit(child.pid, resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    resource.prlimit(child.pid, resource.RLIMIT_CPU, (20, 20))
    printed = "".join(child.communicate())
    assert "Traceback" not in printed
    return child.returncode, printed


def nested_record(depth):
    return "{type: RECORD, fields: {f: " * depth + "INT64" + "}}" * depth


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))
SPECS = {
    "1,000,000 bytes": lambda: SPEC + "#" * 50_000_000,
    "50 levels": lambda: SPEC + "where: " + "[" * 400_000,
    "100,000 values": lambda: SPEC + ALIASES,
    "limit of 2,000": lambda: "name: trips\ncolumns:\n" + "".join(f"  c{n}: INT64\n" for n in range(2001)),
    "limit of 15 levels": lambda: "name: trips\ncolumns:\n  r: " + nested_record(15),
}
MESSAGES = {
    "10,000,000 bytes": lambda: b'{"id": "' + b"x" * 200_000_000 + b'"}',
    "9 MB": lambda: b'{"id": "' + b"x" * 9_500_000 + b'"}',
    "100 levels": lambda: b'{"id": ' + b"[" * 4_000_000 + b"]" * 4_000_000 + b"}",
}


@pytest.mark.parametrize("limit", SPECS)
def test_a_spec_over_a_limit_is_refused(project, limit):
    status, printed = capped(project(SPECS[limit](), up=False), "up")
    assert (status, limit in printed) == (2, True), printed


@pytest.mark.parametrize("limit", MESSAGES)
def test_a_message_over_a_limit_is_refused(project, limit):
    p = project(SPEC, up=False)
    file = p.write("events.jsonl", [{"id": "small"}, MESSAGES[limit]()])
    _, printed = capped(p, "check", file)
    file.unlink()
    assert limit in printed, printed


def repeated_record(kind):
    return f"{{type: RECORD, repeated: true, fields: {{{', '.join(f'f{n}: {kind}' for n in range(40))}}}}}"


def empty_records(number, count):
    return b'{"id": %d, "at": "2024-03-05", "l": [%s]}' % (number, b",".join([b"{}"] * count))


DATED = "name: trips\nkey: id\ntime: at\ncolumns:\n  id: INT64\n  at: DATE\n"
TOO_LARGE = "the row is over the size limit of 9 MB"


def test_a_message_that_would_decode_to_gigabytes_is_rejected_alone_by_every_route(project):
    p = project(DATED + "  l: " + repeated_record("INT64"))
    events = [empty_records(1, 1), empty_records(2, 3_000_000), empty_records(3, 2)]
    p.publish(events)
    assert capped(p, "consume", "--until-idle")[0] == 0
    assert capped(p, "load", p.write("events.jsonl", events))[0] == 0
    assert p.query("SELECT id, ARRAY_LENGTH(l) AS n FROM trips ORDER BY id") == [{"id": 1, "n": 1}, {"id": 3, "n": 2}]
    assert p.query("SELECT reason FROM trips_rejected") == [{"reason": TOO_LARGE}] * 2


GROWING = {
    "wide rows": (
        "".join(f"  c{n}: NUMERIC\n" for n in range(1_500)),
        lambda: [{"id": n, "at": "2024-03-05"} for n in range(3_000)],
    ),
    "long lists": ("  l: " + repeated_record("NUMERIC"), lambda: [empty_records(n, 10_000) for n in range(12)]),
    "one list in many columns": (
        "".join(f"  c{n}: {{type: NUMERIC, repeated: true, from: l}}\n" for n in range(20)),
        lambda: [{"id": n, "at": "2024-03-05", "l": [1] * 20_000} for n in range(12)],
    ),
    "one text in many columns": (
        "".join(f"  c{n}: {{type: STRING, from: text}}\n" for n in range(100)),
        lambda: [{"id": n, "at": "2024-03-05", "text": "x" * 50_000} for n in range(15)],
    ),
}


@pytest.mark.parametrize("kind", GROWING)
def test_small_messages_with_large_rows_are_cut_into_batches_by_decoded_size(kind):
    columns, events = GROWING[kind]
    decoder, messages = Decoder(parse_spec(DATED + columns)), messages_of(events())
    tables = [decoder.decode(batch).rows for batch in decoder.batches(messages)]
    assert len(tables) > 2
    assert max(row_bytes(table).sum() for table in tables) <= limits.DECODED_BYTES
    assert [n for table in tables for n in table["id"].to_pylist()] == list(range(len(messages)))


def test_a_row_is_too_large_whatever_its_batch_and_keeps_its_own_day():
    copies = "".join(f"  c{n}: {{type: STRING, from: text}}\n" for n in range(100))
    decoder = Decoder(parse_spec(DATED + copies))
    sizes = [1, 9_000_000, 100_000, 80_000]
    messages = messages_of([{"id": 1, "at": "2024-03-05", "text": "x" * size} for size in sizes])
    together = decoder.decode(messages)
    alone = [decoder.decode(messages[row : row + 1]).reasons[0].as_py() for row in range(len(messages))]
    assert together.reasons.to_pylist() == alone == [None, TOO_LARGE, TOO_LARGE, None]
    assert set(map(str, together.days.to_pylist())) == {"2024-03-05"}


def test_one_pull_fills_as_many_rounds_as_its_decoded_size_needs(project):
    p = project(DATED + "  l: " + repeated_record("NUMERIC"))
    p.publish([empty_records(n, 10_000) for n in range(40)])
    decoder, pubsub, stop = Decoder(p.spec), clients.pubsub(p.target), threading.Event()
    with Leases(pubsub, p.target.subscription) as leases:
        intake = Intake(leases, decoder, timedelta(seconds=1), stop, None)
        intake.pull(pubsub, p.target.subscription)
        stop.set()
        rounds = list(iter(intake.take, None))
        assert [taken.messages for taken in rounds] == [12, 12, 12, 4]
        assert all(earlier.end <= later.start for earlier, later in pairwise(rounds))
        leases.acknowledge(*rounds[0].leases)
    again = pubsub.pull(p.target.subscription, 1).messages["data"].to_pylist()
    assert sorted(json.loads(data)["id"] for data in again) == list(range(12, 40))
