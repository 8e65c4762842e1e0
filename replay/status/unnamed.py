"""Fields that arrive but that no column names, found in a sample of the archive."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date
from itertools import islice

from headrace import messages
from headrace.archive.objects import Archived, Damaged
from headrace.archive.sources import Sources
from headrace.decode.screening import screen
from headrace.inspection import sample
from headrace.job import Job

OBJECTS_READ = 12
MESSAGES_PER_OBJECT = 2_000
NAMES_SHOWN = 100


def unnamed_fields(job: Job, archived: Mapping[date, Sources]) -> list[str]:
    found: dict[str, None] = {}
    for item in islice(_newest(archived), OBJECTS_READ):
        # Damage is for a rebuild to name; a missing object has just been merged.
        with suppress(Damaged, FileNotFoundError):
            latest = messages.SCHEMA.empty_table()
            for batch in job.archive.read([item]):
                latest = batch
            parseable, _ = screen(next(job.decoder.records(latest[-MESSAGES_PER_OBJECT:]))[-MESSAGES_PER_OBJECT:])
            found |= dict.fromkeys(islice(sample.unnamed_fields(parseable, job.spec.columns), NAMES_SHOWN))
    return list(found)[:NAMES_SHOWN]


def _newest(archived: Mapping[date, Sources]) -> Iterator[Archived]:
    """The last object of each origin, latest day first. Undated ones count too: a renamed time field shows there."""
    for day in sorted(archived, reverse=True):
        yield from {(item.origin, item.dated): item for item in archived[day].every_object}.values()
