"""What an edit of the spec would do to past days, and to the waiting dead letters."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import reduce

import numpy as np
import pyarrow as pa

from headrace import limits
from headrace.archive import filings
from headrace.archive.epoch import Archive
from headrace.archive.objects import STREAM
from headrace.decode import Decoded, reason_group
from headrace.decode.decoder import Decoder
from headrace.errors import UsageError
from headrace.plan.plan import Plan
from headrace.progress import OnProgress, WorkProgress
from headrace.replay.preview import outcomes, samples
from headrace.replay.preview.outcomes import IDENTITY
from headrace.services.dead_letters.letter import Letter

EXAMPLES = 3
_CHANGED = "_headrace_changed"


@dataclass(frozen=True)
class DayImpact:
    date: date
    #: The rows that the day would have.
    kept: int = 0
    added: int = 0
    removed: int = 0
    changed: int = 0


@dataclass(frozen=True)
class Example:
    date: date
    message_id: str
    column: str
    before: str | None
    after: str | None


@dataclass(frozen=True)
class Impact:
    #: The chosen days, and any other that one of their records would move to.
    days: list[DayImpact]
    new_columns: list[str]
    removed_columns: list[str]
    #: The first few changed values of each column.
    examples: list[Example] = field(default_factory=list)


@dataclass(frozen=True)
class Rescue:
    reason: str
    waiting: int
    #: How many of them would no longer be rejected.
    rescued: int


def impact(archive: Archive, old: Plan, new: Plan, days: list[date], on_progress: OnProgress) -> Impact:
    """Each message is decoded under both plans. Only what ranks and identifies its rows is then held."""
    before, after = [], []
    examples: dict[str, list[Example]] = defaultdict(list)
    for messages, day in _messages(archive, days, on_progress):
        one, other = (outcomes.decode_all(plan.decoder, messages, day) for plan in (old, new))
        changed = np.ones(len(other.parents), bool)
        if np.array_equal(one.parents, other.parents):
            changed = _changed(one, other, new.decoder.columns.names, examples)
        before.append(outcomes.for_ranking(old.spec, one.values).filter(_counted(messages, one)))
        ranked = outcomes.for_ranking(new.spec, other.values).append_column(_CHANGED, pa.array(changed))
        after.append(ranked.filter(_counted(messages, other)))
        if sum(map(len, after)) > limits.COMPARED_ROWS:
            raise UsageError(
                f"These days have over {limits.COMPARED_ROWS:,} rows. Choose fewer, or save and use `replay --dry-run`."
            )
    if not after:
        raise UsageError("The archive has no messages for these days. Choose others.")
    was, now = _kept(old, before), _kept(new, after)
    counts = {
        "kept": _by_day(now),
        "added": _by_day(now.join(was, IDENTITY, join_type="left anti")),
        "removed": _by_day(was.join(now, IDENTITY, join_type="left anti")),
        "changed": _by_day(now.filter(now[_CHANGED]).join(was, IDENTITY, join_type="left semi")),
    }
    old_names, new_names = old.decoder.columns.names, new.decoder.columns.names
    return Impact(
        [
            DayImpact(day, **{name: each[day] for name, each in counts.items()})
            for day in sorted({*counts["kept"], *counts["removed"]})
        ],
        [name for name in new_names if name not in old_names],
        [name for name in old_names if name not in new_names],
        [example for found in examples.values() for example in found],
    )


def rescues(decoder: Decoder, letters: list[Letter]) -> list[Rescue]:
    """The commonest reason comes first. A message is rescued once none of its records is rejected."""
    decoded = outcomes.decode_all(decoder, samples.as_messages(letters))
    rejected = set(decoded.parents[decoded.rejected].tolist())
    reasons = [reason_group(letter.reason) for letter in letters]
    rescued = Counter(reason for row, reason in enumerate(reasons) if row not in rejected)
    return [Rescue(reason, count, rescued[reason]) for reason, count in Counter(reasons).most_common()]


def _messages(archive: Archive, days: list[date], on_progress: OnProgress) -> Iterator[tuple[pa.Table, date | None]]:
    """Each batch, with the day that stands in for its arrival if it was loaded from a file."""
    for done, (day, sources) in enumerate(archive.sources_of(days).items()):
        on_progress(WorkProgress("Comparing", done / len(days), done, len(days)))
        for item in sources.every_object:
            try:
                yield from ((batch, None if item.origin == STREAM else day) for batch in archive.read([item]))
            except FileNotFoundError:
                raise UsageError(f"Another command is changing the archive of {day}. Try again.") from None


def _counted(messages: pa.Table, decoded: Decoded) -> np.ndarray:
    return ~decoded.rejected & ~decoded.filtered & filings.owned(messages, decoded.parents)


def _changed(old: Decoded, new: Decoded, names: list[str], examples: dict[str, list[Example]]) -> np.ndarray:
    """Which records differ in any of these columns. This also collects examples."""
    accepted = ~(old.rejected | old.filtered | new.rejected | new.filtered)
    masks = {name: outcomes.differing(old.values, new.values, name) & accepted for name in names}
    for name, mask in masks.items():
        for row in np.flatnonzero(mask)[: EXAMPLES - len(examples[name])]:
            was, now = old.values.slice(row, 1), new.values.slice(row, 1)
            day, message_id = (now[column][0].as_py() for column in ("event_date", "_message_id"))
            examples[name].append(
                Example(day, message_id, name, *(outcomes.texts(each, name)[0] for each in (was, now)))
            )
    return reduce(np.logical_or, masks.values())


def _kept(plan: Plan, parts: list[pa.Table]) -> pa.Table:
    rows = pa.concat_tables(parts)
    kept = rows.filter(outcomes.winners(plan.spec, rows) == np.arange(len(rows)))
    return kept.select([name for name in (*IDENTITY, _CHANGED) if name in kept.column_names])


def _by_day(rows: pa.Table) -> Counter[date]:
    return Counter({each["values"]: each["counts"] for each in rows["event_date"].value_counts().to_pylist()})
