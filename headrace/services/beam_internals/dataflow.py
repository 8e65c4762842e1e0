"""The private parts of Beam that a Dataflow job needs: its description, its staging and its read."""

import io
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.io.gcp.pubsub import ReadFromPubSub
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.dataflow.internal import apiclient

from headrace.services.storage import open_store

JobDescription = apiclient.Job


class Stager(apiclient.DataflowApplicationClient):
    """Completes a job's description, uploading its files through Headrace's own store."""

    def __init__(self, options: PipelineOptions, patience_seconds: float) -> None:
        # Beam's constructor would make four clients that are not needed. These are the settings that staging reads.
        self.environment_version = apiclient._FNAPI_ENVIRONMENT_MAJOR_VERSION
        self._sdk_image_overrides = self._get_sdk_image_overrides(options)
        self._enable_caching = False
        self._patience_seconds = patience_seconds

    def stage_file_with_retry(self, folder: str, name: str, source: str | io.BytesIO, **_: Any) -> None:
        content = Path(source) if isinstance(source, str) else source.getvalue()
        open_store(folder, self._patience_seconds).create(name, content)


def read_serialized(subscription: str) -> beam.PTransform:
    """Dataflow's native read of whole messages, left as protobuf bytes.

    The read keeps the setting it was made with. Only Beam's parsing step is dropped, which costs more for each message
    than all of ours together.
    """
    read = ReadFromPubSub(subscription=subscription, with_attributes=True)
    read.with_attributes = False
    return read
