"""`deploy`: checking the job before anything changes, and then rolling it out."""

from collections.abc import Sequence
from functools import partial

from apache_beam.options.pipeline_options import GoogleCloudOptions

from headrace.consumer.dataflow.graph import dataflow_stream
from headrace.consumer.dataflow.rollout import Outcome, Rollout, plan
from headrace.services import permissions
from headrace.services.dataflow.jobs import Dataflow, describe
from headrace.services.dataflow.options import dataflow_options
from headrace.spec import Spec
from headrace.tables import migration, startup
from headrace.target import Target


def deploy(
    spec: Spec, target: Target, beam_options: Sequence[str], dry_run: bool, wait_seconds: float
) -> tuple[Dataflow, Outcome]:
    options = dataflow_options(spec, target, target.stream_job, streaming=True, extra=beam_options)
    dataflow = Dataflow(options, target.patience_seconds)
    permissions.require_for_deploy(spec, target, options.view_as(GoogleCloudOptions).service_account_email)
    job, catalog = startup.inspect(spec, target)
    # Whatever is wrong with the spec, the graph or the options shows here.
    migration.refuse_changed_identity(job.tables, catalog)
    describe(options, partial(dataflow_stream, job=job))
    planned = plan(dataflow, target)
    if planned.seek:
        permissions.require_for_seek(spec, target)
    if dry_run:
        return dataflow, planned
    return dataflow, Rollout(
        dataflow, target, partial(dataflow_stream, job=startup.apply(job.plan, target)), wait_seconds
    ).run()
