"""The checks of a first spec: the usual bounds, widened where the sample itself would fail them."""

import math
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, date, datetime

import pyarrow as pa

from headrace import messages
from headrace.decode.decoder import Decoder
from headrace.producer.infer.sampling import Sample
from headrace.spec import Spec
from headrace.spec.message import Message

USUAL_REJECTED = 0.05
USUAL_BAND = 0.5
#: Other days will be somewhat worse than the sample's worst, so a widened bound is this much wider than that.
MARGIN = 1.25


def checks_for(spec: Spec, sample: Sample) -> tuple[dict[str, float], list[str]]:
    """The keys of `checks`, and a note if the sample has made one too wide to be of much use."""
    raw, rejected, kept = _count(spec, sample)
    # Rows with no readable time count on a day only under `load --date`, and then on that one.
    shares = [(rejected.total() + sample.unreadable) / (raw.total() + sample.unreadable or 1)]
    shares += [rejected[day] / raw[day] for day in raw if day]
    checks = {"max_rejected": min(1, max(USUAL_REJECTED, _rounded_up(max(shares) * MARGIN))), "volume_band": USUAL_BAND}
    notes = []
    if ratios := list(_ratios(kept)):
        (lowest, day), (highest, _) = min(ratios), max(ratios)
        if lowest < 1 - USUAL_BAND:
            checks["volume_band"] = _rounded_up(1 - lowest / MARGIN)
            notes.append(
                f"The sample's rows fall by {1 - lowest:.0%} on {day}, so volume_band allows that. "
                f"If the sample has only part of that day, set it to {USUAL_BAND}."
            )
        if highest > 1 + checks["volume_band"] or notes:
            checks["max_growth"] = _rounded_up(max(highest * MARGIN, 1 / lowest if lowest else 0, 2) - 1)
    return checks, notes


def _count(spec: Spec, sample: Sample) -> tuple[Counter[date | None], Counter[date | None], Counter[date]]:
    """For each day of the sample, its records, the rejected ones and the rows. None is the day of the undated."""
    raw: Counter[date | None] = Counter()
    rejected: Counter[date | None] = Counter()
    # A sample is JSON, whatever the messages will be.
    decoder = Decoder(spec.model_copy(update={"message": Message(split=spec.message.split)}), files={})
    count = len(sample.objects)
    columns = [sample.objects, [None] * count, list(map(str, range(count))), [datetime.now(UTC)] * count]
    rows = [decoder.schema.empty_table().select(["event_date", "_key"])]
    for batch in decoder.batches(pa.table(columns, schema=messages.SCHEMA)) if count else ():
        decoded = decoder.decode(batch)
        days = decoded.days.take(pa.array(range(len(decoded.days)), pa.int64(), mask=~decoded.dated))
        raw.update(days.to_pylist())
        rejected.update(days.filter(decoded.rejected).to_pylist())
        rows.append(decoded.rows.select(["event_date", "_key"]))
    kept = pa.concat_tables(rows)
    kept = kept.group_by(kept.column_names).aggregate([]) if spec.key else kept
    by_day = Counter(kept["event_date"].to_pylist())
    if sample.partial and len(kept):  # Reading stopped within this day, so its size is not known.
        del by_day[pa.concat_tables(rows)["event_date"][-1].as_py()]
    return raw, rejected, by_day


def _ratios(kept: Counter[date]) -> Iterator[tuple[float, date]]:
    """Each day's rows against those of the day that `volume_band` compares it with."""
    by_number = {day.toordinal(): rows for day, rows in kept.items()}
    for day, rows in kept.items():
        if earlier := by_number.get(day.toordinal() - 1) or by_number.get(day.toordinal() - 7):
            yield rows / earlier, day


def _rounded_up(share: float) -> float:
    return math.ceil(share * 100) / 100 if share < 2 else math.ceil(share)
