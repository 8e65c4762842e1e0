"""Fields that no column names on the days that no run has read yet, found in a sample of the archive."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date
from itertools import islice

from headrace import messages
from headrace.archive.objects import Archived, Damaged
from headrace.archive.sources import Sources
from headrace.decode.screening import screen
from headrace.plan.job import Job
from headrace.replay.drift.profile import field_names

OBJECTS_READ = 12
MESSAGES_PER_OBJECT = 2_000


def sampled(job: Job, archived: Mapping[date, Sources]) -> dict[date, Counter[str]]:
    found: dict[date, Counter[str]] = defaultdict(Counter)
    for item in islice(_newest(archived), OBJECTS_READ):
        # Damage is for a rebuild to name; a missing object has just been merged.
        with suppress(Damaged, FileNotFoundError):
            latest = messages.SCHEMA.empty_table()
            for batch in job.archive.read([item]):
                latest = batch
            parseable, _ = screen(next(job.decoder.records(latest[-MESSAGES_PER_OBJECT:]))[-MESSAGES_PER_OBJECT:])
            found[item.day].update(field_names(parseable, job.spec))
    return found


def _newest(archived: Mapping[date, Sources]) -> Iterator[Archived]:
    """The last object of each origin, latest day first. Undated ones count too: a renamed time field shows there."""
    for day in sorted(archived, reverse=True):
        yield from {(item.origin, item.dated): item for item in archived[day].every_object}.values()
