from datetime import UTC, datetime

import pyarrow as pa

from headrace.decode.decoder import Decoder
from headrace.display import plain, records
from headrace.messages import SCHEMA
from headrace.spec import parse_spec
from tests.support.project import encoded

ARRIVAL = datetime(2024, 6, 1, 12, tzinfo=UTC)


def messages_of(events, first_id=0, published=ARRIVAL):
    ids = [str(first_id + index) for index in range(len(events))]
    return pa.table([list(map(encoded, events)), [None] * len(ids), ids, [published] * len(ids)], schema=SCHEMA)


def outcomes(spec_text, events, lookups=None):
    """For each event, its row as `query --json` would show it, or the reason that it has none."""
    decoder = Decoder(parse_spec("name: events\n" + spec_text), lookups)
    decoded = decoder.decode(messages_of(events))
    rows = iter(plain(records(decoded.rows.select(decoder.columns.names))))
    return [reason or next(rows) for reason in decoded.reasons.to_pylist()]


def archive(project, events, first_id=0, published=ARRIVAL):
    """File events as the consumer does, with no stream."""
    from headrace.tables.startup import prepare

    job, batch = prepare(project.spec, project.target), messages_of(events, first_id, published)
    return job.archive.write(batch, (placed := job.decoder.place(batch)).days, placed.dated)
