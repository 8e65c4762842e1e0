"""Feeds that miss the fastest route through decode, each beside plain events. All their values are distinct."""

import base64
import io
import json
import random
import re
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from decimal import ROUND_HALF_UP, Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.json
from bson import Decimal128, json_util

from benchmarks import events
from benchmarks.rig import verify
from headrace import files
from headrace.decode.decoder import Decoder
from headrace.messages import BATCH_MESSAGES, SCHEMA
from headrace.spec import parse_spec

REPEATS = 9
SHAPES = 60


class Feed(NamedTuple):
    column: str
    #: The column's entry in the spec, if it differs from the plain one.
    declared: str | None
    #: From a plain value and the event's number to the JSON that is sent, and the value that it must give.
    spelled: Callable[[Any, int], tuple[str, Any]]


def _time(pattern: str) -> Callable[[Any, int], tuple[str, Any]]:
    def spelled(_: Any, number: int) -> tuple[str, Any]:
        moment = datetime.fromtimestamp(1_709_596_800 + number + ("%f" in pattern) * 0.25, UTC)
        return moment.strftime(pattern).replace("{epoch}", str(1_709_596_800 + number)), moment

    return spelled


def _long_decimal(_: Any, number: int) -> tuple[str, Any]:
    return (text := f"{number / 7:.14f}"), Decimal(text).quantize(Decimal("1e-9"), ROUND_HALF_UP)


def _count_or_text(_: Any, number: int) -> tuple[str, Any]:
    return _time("{epoch}000" if number % 2 else '"%Y-%m-%dT%H:%M:%SZ"')(_, number)


def _connect_decimal(_: Any, number: int) -> tuple[str, Any]:
    return f'"{base64.b64encode(number.to_bytes(3)).decode()}"', Decimal(number) / 100


FEEDS = {
    "times that end in UTC": Feed("happened_at", None, _time('"%Y-%m-%d %H:%M:%S.%f UTC"')),
    "a strptime format": Feed(
        "happened_at", "{type: TIMESTAMP, format: '%d/%m/%Y %H:%M:%S'}", _time('"%d/%m/%Y %H:%M:%S"')
    ),
    "fractional epoch_s": Feed("happened_at", "{type: TIMESTAMP, format: epoch_s}", _time("{epoch}.%f")),
    "19-digit ids": Feed("user_id", None, lambda _, number: (str(10**18 + number), 10**18 + number)),
    "NUMERIC with 14 decimals": Feed("amount", None, _long_decimal),
    "$1,234.56": Feed("amount", None, lambda _, n: (f'"${1_000 + n:,}.56"', 1_000 + n + Decimal("0.56"))),
    "a list of formats": Feed("happened_at", "{type: TIMESTAMP, format: [epoch_ms, iso8601]}", _count_or_text),
    "base64_decimal": Feed("amount", "{type: NUMERIC, format: base64_decimal, scale: 2}", _connect_decimal),
    "hexadecimal bytes": Feed("session", "{type: BYTES, format: hex}", lambda _, n: (f'"{n:032x}"', n.to_bytes(16))),
    "NaN in every event": Feed("page", None, lambda *_: ("NaN", "NaN")),
    "half an emoji in 1 of 20": Feed(
        "page", None, lambda _, n: (f'"{n}"', str(n)) if n % 20 else (f'"{n}\\ud83d"', f"{n}\ufffd")
    ),
    "a default": Feed("quantity", "{type: INT64, default: 1}", lambda _, n: (str(n), n) if n % 2 else ("null", 1)),
    "an expr of its own value": Feed(
        "page", "{type: STRING, expr: LOWER(page)}", lambda _, n: (f'"/Items/{n}"', f"/items/{n}")
    ),
}


def as_messages(lines: list[bytes] | pa.ChunkedArray, first_id: int = 0) -> pa.Table:
    ids = pa.array(np.arange(first_id, first_id + len(lines))).cast(pa.string())
    return pa.table(
        [lines, pa.nulls(len(ids), pa.string()), ids, pa.repeat(datetime.now(UTC), len(ids))], schema=SCHEMA
    )


def _ratio(ours: Callable[[], object], theirs: Callable[[], object]) -> float:
    """The two take turns, and the least CPU time of each counts, which leaves out the machine's other load."""

    def seconds(work: Callable[[], object]) -> float:
        began = time.process_time()
        work()
        return time.process_time() - began

    first, second = np.min([(seconds(ours), seconds(theirs)) for _ in range(REPEATS)], axis=0)
    return float(first / second)


def _line(event: dict[str, Any]) -> bytes:
    return json.dumps(event, separators=(",", ":")).encode()


def _plain() -> list[dict[str, Any]]:
    noise = random.Random(1)
    return [json.loads(events.event(number, noise.getrandbits(63))) for number in range(BATCH_MESSAGES)]


def _beside_plain(name: str, spec: str, lines: list[bytes], column: str, expected: list[Any]) -> str:
    decoder, plain_decoder = Decoder(parse_spec(spec)), Decoder(parse_spec(events.SPEC))
    batch, plain = as_messages(lines), as_messages(list(map(_line, _plain())))
    verify(name, decoder.decode(batch).rows[column].to_pylist() == expected, True)
    ratio = _ratio(lambda: decoder.decode(batch), lambda: plain_decoder.decode(plain))
    return f"decode, {name}: {ratio:.2f} times plain events' CPU"


def _mongodb(plain: list[dict[str, Any]]) -> Iterator[str]:
    moments = [datetime.fromisoformat(event["happened_at"]) for event in plain]
    typed = [
        event | {"happened_at": moment, "amount": Decimal128(str(event["amount"]))}
        for event, moment in zip(plain, moments, strict=True)
    ]
    for form, options in (("relaxed", json_util.RELAXED_JSON_OPTIONS), ("canonical", json_util.CANONICAL_JSON_OPTIONS)):
        lines = [json_util.dumps(event, json_options=options).encode() for event in typed]
        yield _beside_plain(f"MongoDB's {form} JSON", events.SPEC, lines, "happened_at", moments)


def awkward() -> Iterator[str]:
    plain = _plain()
    for name, (column, declared, spelled) in FEEDS.items():
        texts, expected = zip(*(spelled(event[column], number) for number, event in enumerate(plain)), strict=True)
        lines = [
            _line(event | {column: "?"}).replace(b'"?"', text.encode())
            for event, text in zip(plain, texts, strict=True)
        ]
        spec = re.sub(rf"(?<=  {column}: )\w+", declared or r"\g<0>", events.SPEC)
        yield _beside_plain(name, spec, lines, column, list(expected))
    yield from _mongodb(plain)
    optional = list(plain[0])[3:]
    shaped = [
        {name: value for name, value in event.items() if name != optional[number % SHAPES % len(optional)]}
        | {f"only_in_{number % SHAPES}": 1}
        for number, event in enumerate(plain)
    ]
    name = f"{SHAPES} shapes that each lack a field"
    yield _beside_plain(name, events.SPEC, list(map(_line, shaped)), "page", [event.get("page") for event in shaped])


def csv_file() -> Iterator[str]:
    plain, decoder = _plain(), Decoder(parse_spec(events.SPEC))
    rows = [
        ",".join(plain[0]),
        *(
            ",".join(str(value) for value in event.values()).replace("True", "true").replace("False", "false")
            for event in plain
        ),
    ]
    contents = {"events.csv": "\n".join(rows).encode(), "events.jsonl": b"\n".join(map(_line, plain))}

    def decoded(name: str) -> pa.Table:
        batches = files.read(io.BytesIO(contents[name]), name)
        return pa.concat_tables(
            decoder.decode(as_messages(batch["data"])).rows.select(decoder.columns.names) for batch in batches
        )

    verify("the CSV file", decoded("events.csv").equals(decoded("events.jsonl")), True)
    ratio = _ratio(lambda: decoded("events.csv"), lambda: decoded("events.jsonl"))
    yield f"reading and decoding a CSV file: {ratio:.2f} times the CPU of the same events as JSON Lines"


NESTED_SPEC = """
name: orders
columns:
  id: INT64
  customer:
    type: RECORD
    fields: {id: INT64, name: STRING, address: {type: RECORD, fields: {town: STRING, zip: STRING}}}
  tags: {type: STRING, repeated: true}
  items: {type: RECORD, repeated: true, fields: {sku: STRING, title: STRING, quantity: INT64, price: FLOAT64}}
"""


def nested() -> Iterator[str]:
    def order(number: int) -> dict[str, Any]:
        title = f"A thing with a long enough name, number {number}"
        items = [{"sku": f"sku-{number}-{n}", "title": title, "quantity": n, "price": n + 0.5} for n in range(18)]
        customer = {"id": number, "name": f"Customer {number}", "address": {"town": "Leeds", "zip": f"LS{number}"}}
        return {"id": number, "customer": customer, "tags": ["new", "gift", f"t{number}"], "items": items}

    lines, decoder = [_line(order(number)) for number in range(5_000)], Decoder(parse_spec(NESTED_SPEC))
    batch, text = as_messages(lines), b"\n".join(lines)
    options = pyarrow.json.ReadOptions(use_threads=False), pyarrow.json.ParseOptions(explicit_schema=decoder.columns)

    def peer() -> pa.Table:
        return pyarrow.json.read_json(pa.BufferReader(text), *options)

    verify("nested events", decoder.decode(batch).rows.select(decoder.columns.names).equals(peer()), True)
    ratio = _ratio(lambda: decoder.decode(batch), peer)
    yield f"decode of nested events of 2 kB: {ratio:.2f} times the CPU of pyarrow.json"
