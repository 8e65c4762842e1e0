#!/usr/bin/env python
"""One Python worker, as Beam's worker pool starts it."""

import argparse

from apache_beam.runners.worker.bundle_processor import BundleProcessor
from apache_beam.runners.worker.sdk_worker import SdkHarness

from headrace.consumer.dataflow.graph import STATE_CACHE_MB


every_metric = BundleProcessor.monitoring_infos


def metrics_with_values(processor):
    """Prism 2.78 panics on the empty metric that Python reports for a collection whose size it has not yet sampled."""
    return [metric for metric in every_metric(processor) if metric.payload]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--id")
    parser.add_argument("--control_endpoint")
    given = parser.parse_known_args()[0]
    BundleProcessor.monitoring_infos = metrics_with_values
    SdkHarness(given.control_endpoint, worker_id=given.id, state_cache_size=STATE_CACHE_MB << 20).run()
