"""A stand-in for Dataflow's read of Pub/Sub. It reads a folder of numbered files, each a serialised message."""

import time
from pathlib import Path

import apache_beam as beam
from apache_beam.io.restriction_trackers import OffsetRange, OffsetRestrictionTracker
from apache_beam.io.watermark_estimators import ManualWatermarkEstimator
from apache_beam.transforms.window import TimestampedValue
from apache_beam.utils.timestamp import Duration, Timestamp

#: Once a file of this name is in the folder, the read ends after the last message, which drains the job.
DRAIN = "drain"
NEVER = 2**62
YEAR_SECONDS = 365 * 86_400


class _Tracker(OffsetRestrictionTracker):
    def try_split(self, fraction_of_remainder):
        return None if fraction_of_remainder else super().try_split(0)

    def is_bounded(self):
        return False


class _Numbers(beam.RestrictionProvider):
    def initial_restriction(self, start):
        return OffsetRange(start[1], NEVER)

    def create_tracker(self, restriction):
        return _Tracker(restriction)

    def restriction_size(self, start, restriction):
        return 1


_TRACKER = beam.DoFn.RestrictionParam(_Numbers())
_WATERMARK = beam.DoFn.WatermarkEstimatorParam(ManualWatermarkEstimator.default_provider())


class Read(beam.DoFn):
    """Takes (folder, first number). Each message is a bundle of its own, and every tenth is a year late."""

    @beam.DoFn.unbounded_per_element()
    def process(self, start, tracker=_TRACKER, watermark=_WATERMARK):
        folder, number = Path(start[0]), tracker.current_restriction().start
        draining, path, now = (folder / DRAIN).exists(), folder / str(number), time.time()
        watermark.set_watermark(max(Timestamp(now), watermark.current_watermark() or Timestamp(0)))
        if path.exists():
            if tracker.try_claim(number):
                yield TimestampedValue(path.read_bytes(), now - (0 if number % 10 else YEAR_SECONDS))
                tracker.defer_remainder()
        elif draining:
            tracker.try_claim(NEVER)
        else:
            tracker.defer_remainder(Duration(0.2))
