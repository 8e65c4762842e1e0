#!/usr/bin/env python
"""One Python worker, as Beam's worker pool starts it."""

import argparse

from apache_beam.portability.api import beam_fn_api_pb2
from apache_beam.runners.worker.sdk_worker import SdkHarness, SdkWorker

from headrace.consumer.dataflow.graph import STATE_CACHE_MB


def no_progress(self, request, instruction_id):
    """Prism 2.78 panics on a report from a bundle that is still at its first element, whose size is not yet known."""
    report = beam_fn_api_pb2.ProcessBundleProgressResponse()
    return beam_fn_api_pb2.InstructionResponse(instruction_id=instruction_id, process_bundle_progress=report)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--id")
    parser.add_argument("--control_endpoint")
    given = parser.parse_known_args()[0]
    SdkWorker.process_bundle_progress = no_progress
    SdkHarness(given.control_endpoint, worker_id=given.id, state_cache_size=STATE_CACHE_MB << 20).run()
