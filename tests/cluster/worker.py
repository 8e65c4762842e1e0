#!/usr/bin/env python
"""One Python worker, as Beam's worker pool starts it."""

import argparse
import os

from apache_beam.runners.worker.sdk_worker import SHORT_ID_CACHE, SdkHarness

from headrace import limits
from headrace.consumer.dataflow.graph import STATE_CACHE_MB

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--id")
    parser.add_argument("--control_endpoint")
    given = parser.parse_known_args()[0]
    # Each worker numbers its metrics from 1, but Prism 2.78 keeps one table of those numbers for a job, and panics.
    SHORT_ID_CACHE._last_short_id = os.getpid() << 32
    limits.TRANSFORM_SECONDS = 600  # A test keeps a shard stuck with a transform that waits.
    SdkHarness(given.control_endpoint, worker_id=given.id, state_cache_size=STATE_CACHE_MB << 20).run()
