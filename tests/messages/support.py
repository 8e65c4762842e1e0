import json

import pyarrow as pa

from headrace.decode.decoder import Decoder
from headrace.display import plain, records
from headrace.spec import parse_spec
from tests.support.decoding import messages_of


def with_attributes(events, attributes=None, **options):
    batch = messages_of(events, **options)
    texts = [each and json.dumps(each, sort_keys=True) for each in attributes or [None] * len(events)]
    return batch.set_column(1, "attributes", pa.array(texts, pa.string()))


def decoder_of(spec_text, transform=None):
    spec_text += "\ntransform: t.py:change" if transform else ""
    return Decoder(parse_spec("name: events\n" + spec_text), files={"t.py": (transform or "").encode()})


def outcomes(spec_text, events, attributes=None, transform=None):
    """For each record, its row as `query --json` would show it, or the reason that it has none."""
    decoder = decoder_of(spec_text, transform)
    batch = with_attributes(events, attributes)
    decoded = decoder.decode(batch)
    assert decoder.place(batch).days == decoded.days
    rows = iter(plain(records(decoded.rows.select(decoder.columns.names))))
    return [reason or next(rows) for reason in decoded.reasons.to_pylist()]
