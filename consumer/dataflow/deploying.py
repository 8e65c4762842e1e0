"""`deploy`: checking the job before anything changes, and then rolling it out."""

from collections.abc import Sequence
from functools import partial

from headrace import migration, startup
from headrace.consumer.dataflow.graph import dataflow_stream
from headrace.consumer.dataflow.rollout import Outcome, Rollout, plan
from headrace.dataflow.jobs import Dataflow, describe
from headrace.dataflow.options import dataflow_options, stream_job_name
from headrace.spec import Spec
from headrace.target import Target


def deploy(
    spec: Spec, target: Target, beam_options: Sequence[str], dry_run: bool, wait_seconds: float
) -> tuple[Dataflow, Outcome]:
    options = dataflow_options(spec, target, stream_job_name(spec), streaming=True, extra=beam_options)
    dataflow = Dataflow(options, target.patience_seconds)
    job, catalog = startup.inspect(spec, target)
    # Whatever is wrong with the spec, the graph or the options shows here.
    migration.refuse_changed_identity(job.tables, catalog)
    describe(options, partial(dataflow_stream, job=job))
    if dry_run:
        return dataflow, plan(dataflow)
    return dataflow, Rollout(
        dataflow, partial(dataflow_stream, job=startup.apply(job.plan, target)), wait_seconds
    ).run()
