"""The two ways in which a command gets its job: to look at the pipeline, or to write to it."""

from contextlib import suppress

from headrace.archive.catalog import Catalog
from headrace.errors import Conflict, UsageError
from headrace.plan.job import Job
from headrace.plan.plan import Plan
from headrace.plan.schema_edits import refuse_misreading
from headrace.services import clients
from headrace.spec import Spec
from headrace.tables import migration
from headrace.target import Target


def read_plan(spec: Spec, target: Target) -> Plan:
    return Plan.read(spec, lambda: clients.warehouse(target), target.dataset_names)


def inspect(spec: Spec, target: Target) -> tuple[Job, Catalog]:
    """This changes nothing, so the spec may be one that the pipeline would refuse."""
    catalog = read_catalog(target)
    return Job.of(read_plan(spec, target), target, catalog), catalog


def read_catalog(target: Target) -> Catalog:
    if target.is_local:
        # This fails at once, and says so, if the services are not running.
        clients.warehouse(target).schema(f"{target.name}_lock")
    catalog = Catalog.read(clients.store(target))
    if not catalog.number:
        raise UsageError(f"The pipeline {target.name} has no tables yet. Create them: {target.command('up')}")
    return catalog


def prepare(spec: Spec, target: Target) -> Job:
    """Add the spec's new columns and reports to the tables. Raises NeedsRebuild for any deeper change."""
    return apply(inspect(spec, target)[0].plan, target)


def apply(plan: Plan, target: Target, always: bool = False, rereads: bool = False) -> Job:
    """Make the plan the pipeline's current one. With `always`, missing tables are made even if it has not changed.

    With `rereads`, the user has said that the plan's schemas are right for the archived messages too.
    """
    while True:
        catalog = Catalog.read(clients.store(target))
        # A conflict means that another command changed the catalog first, so it is read again.
        job = Job.of(plan, target, catalog)
        if not rereads:
            refuse_misreading(job, catalog)
        with suppress(Conflict):
            return migration.apply(job, catalog, always)
