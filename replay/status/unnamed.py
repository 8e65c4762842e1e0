"""Fields that arrive but that no column names, found in a sample of the archive."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date
from itertools import islice

from headrace import clients
from headrace.archive import objects
from headrace.archive.objects import Archived, Damaged
from headrace.decode.screening import screen
from headrace.inspection import sample
from headrace.job import Job

OBJECTS_READ = 12
MESSAGES_PER_OBJECT = 2_000
NAMES_SHOWN = 100


def unnamed_fields(job: Job, archived: Mapping[date, list[Archived]]) -> list[str]:
    found: dict[str, None] = {}
    for item in islice(_newest(archived), OBJECTS_READ):
        # Damage is for a rebuild to name; a missing object has just been merged.
        with suppress(Damaged, FileNotFoundError):
            for batch in objects.read(clients.store(job.target), [item]):
                latest = batch
            parseable, _ = screen(latest[-MESSAGES_PER_OBJECT:])
            found |= dict.fromkeys(islice(sample.unnamed_fields(parseable, job.spec.columns), NAMES_SHOWN))
    return list(found)[:NAMES_SHOWN]


def _newest(archived: Mapping[date, list[Archived]]) -> Iterator[Archived]:
    """Latest day first, the last object of each source. A renamed time field shows only among the undated."""
    for day in sorted(archived, reverse=True):
        yield from {(item.origin, item.dated): item for item in archived[day]}.values()
