"""Converts whole arrays between instants and wall-clock times. Both are counted in microseconds since 1970."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import numpy as np

from headrace.spec import zones

MICROSECOND = timedelta(microseconds=1)
HOUR = 3_600_000_000
DAY = 24 * HOUR
_EPOCH = datetime(1970, 1, 1)


def microseconds(wall: datetime) -> int:
    return (wall.replace(tzinfo=None) - _EPOCH) // MICROSECOND


EARLIEST = microseconds(datetime.min)
LATEST = microseconds(datetime.max)


def wall_times(instants: np.ndarray, timezone: str) -> np.ndarray:
    if timezone == "UTC":
        return instants
    zone = zones.zone(timezone)
    return instants + _offsets(instants, lambda moment: moment.replace(tzinfo=UTC).astimezone(zone).utcoffset())


def instants(walls: np.ndarray, timezone: str) -> np.ndarray:
    """A time that a clock change repeats or skips takes the offset from before the change."""
    return walls if timezone == "UTC" else walls - _offsets(walls, zones.zone(timezone).utcoffset)


def _offsets(values: np.ndarray, offset_at: Callable[[datetime], timedelta | None]) -> np.ndarray:
    """The offset at each value. It is looked up once for each day, and more finely only on a day when it changes."""

    def look_up(moments: np.ndarray) -> np.ndarray:
        safe = np.clip(moments, EARLIEST + 2 * DAY, LATEST - 2 * DAY).astype("datetime64[us]").tolist()
        return np.array([(offset_at(moment) or timedelta()) // MICROSECOND for moment in safe], np.int64)

    def by_span(moments: np.ndarray, spans: tuple[int, ...]) -> np.ndarray:
        if not spans or not len(moments):
            return look_up(moments)
        buckets, bucket_of = np.unique(moments // spans[0], return_inverse=True)
        first, last = look_up(buckets * spans[0]), look_up((buckets + 1) * spans[0] - 1)
        offsets, changing = first[bucket_of], (first != last)[bucket_of]
        offsets[changing] = by_span(moments[changing], spans[1:])
        return offsets

    return by_span(values, (DAY, HOUR))
