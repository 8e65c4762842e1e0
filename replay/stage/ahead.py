"""Rows that `load` stages while it archives them, so that its rebuild need not read and decode them again.

This is only a short cut. What a day is built from is still decided by listing the archive, and any object that was not
staged here is decoded as usual.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from headrace.archive import erasures, filings
from headrace.archive.objects import Archived
from headrace.archive.scratch import Scratch
from headrace.decode import Decoded
from headrace.plan.job import Job
from headrace.replay.drift.profile import Profile
from headrace.replay.stage import steps
from headrace.replay.stage.steps import Staged

#: An object is staged if it has at least one in this many of its batch's records. Smaller ones are quicker to decode
#: later, together with the rest of their day.
ONE_IN = 10


@dataclass
class Ahead:
    scratch: Scratch
    #: The erasures that were recorded before the first message was read.
    erasures: tuple[str, ...]
    staged: dict[Archived, Staged] = field(default_factory=dict)

    def usable(self) -> dict[Archived, Staged]:
        """After a further erasure, these rows may hold its subjects, and their files may be gone."""
        return self.staged if erasures.recorded(self.scratch.store) == self.erasures else {}


def stage(
    job: Job, folder: str, batch: pa.Table, decoded: Decoded, written: Iterable[Archived]
) -> dict[Archived, Staged]:
    """Stage what a rebuild would from each of the objects that the batch was written to."""
    scratch, found = Scratch(job.archive.store, folder), {}
    places = filings.places(decoded.days, decoded.dated)
    for item in written:
        owned = places == filings.places(pa.array([item.day]), np.array([item.dated]))
        if np.count_nonzero(owned) * ONE_IN >= len(owned):
            filed = np.zeros(len(batch), bool)
            filed[decoded.parents[owned]] = True
            found[item] = staged = Staged(profile=Profile.of(job.spec, decoded, owned))
            messages = batch.select(["message_id", "publish_time"]).filter(filed)
            part = steps.Part(messages, decoded, filed[decoded.parents], owned)
            for kind, name in steps.write_tables(scratch, f"{item.token:032x}", item, part).items():
                staged.uris[kind].append(scratch.uri(name))
    return found
