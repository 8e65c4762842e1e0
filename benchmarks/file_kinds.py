"""Workbooks and stored messages, each read and decoded beside the plain file that holds the same events."""

import csv
import io
import json
import random
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial

import openpyxl
import pyarrow as pa
from python_calamine import CalamineWorkbook

from benchmarks import events
from benchmarks.feeds import _ratio, as_messages
from benchmarks.rig import verify
from headrace import files
from headrace.decode.decoder import Decoder
from headrace.spec import parse_spec
from tests.files.support import parquet

EVENTS = 10_000


def file_kinds() -> Iterator[str]:
    noise, decoder = random.Random(1), Decoder(parse_spec(events.SPEC))
    lines = [events.event(number, noise.getrandbits(63)) for number in range(EVENTS)]
    plain = list(map(json.loads, lines))
    book, saved, text = openpyxl.Workbook(), io.BytesIO(), io.StringIO()
    for row in [list(plain[0]), *(list(event.values()) for event in plain)]:
        book.active.append(row)
        csv.writer(text).writerow(row)
    book.save(saved)
    now = datetime.now(UTC)
    stored = [{"data": line, "message_id": str(number), "publish_time": now} for number, line in enumerate(lines)]

    def decoded(content: bytes, messages: bool = False) -> pa.Table:
        batches = files.read(io.BytesIO(content), "-", files.ReadOptions(messages=messages))
        rows = (decoder.decode(batch if messages else as_messages(batch["data"])).rows for batch in batches)
        return pa.concat_tables(rows).select(decoder.columns.names)

    pairs = {
        ("a workbook", "CSV"): (partial(decoded, saved.getvalue()), partial(decoded, text.getvalue().encode())),
        ("stored messages in Parquet", "rows of Parquet"): (
            partial(decoded, parquet(pa.Table.from_pylist(stored)), messages=True),
            partial(decoded, parquet(pa.Table.from_pylist(plain))),
        ),
    }
    for (name, other), (ours, theirs) in pairs.items():
        verify(name, ours().equals(theirs()), True)
        yield f"reading and decoding {name}: {_ratio(ours, theirs):.2f} times the CPU of the same events as {other}"

    def cells() -> object:
        return CalamineWorkbook.from_filelike(io.BytesIO(saved.getvalue())).get_sheet_by_index(0).to_python()

    floor = _ratio(cells, partial(decoded, text.getvalue().encode()))
    yield f"calamine alone, giving the workbook's cells: {floor:.2f} times the CPU of reading and decoding the CSV"
