"""Switching to a new epoch, or showing what a switch would change.

1. The catalog's `building` names the new epoch, which is built beside the one in use. Readers see no change.
2. The catalog's `switching_to` is set, unless a load has been replaced meanwhile: then the build starts again.
   From here on other commands refuse to run, and running `replay --all` again finishes the switch.
3. The view is pointed at the new tables, which are then copied over the old ones.
4. The old epoch's objects are deleted, and whatever reached it during the build is refiled and published.
"""

import logging
from contextlib import suppress
from dataclasses import replace

from headrace.archive.catalog import FIRST_EPOCH, Catalog
from headrace.archive.scratch import scratch_folder
from headrace.errors import Conflict, HeadraceError
from headrace.plan.job import Job
from headrace.replay.new_epoch.building import Built, Snapshot, build, job_for
from headrace.replay.planning import survey
from headrace.replay.rebuild import compare, refiling
from headrace.replay.rebuild.days import Rebuild
from headrace.replay.retention import expiry
from headrace.replay.runs.record import Run
from headrace.services import clients
from headrace.tables import migration, startup, view
from headrace.tables.definitions import SCRATCH
from headrace.target import Target
from headrace.timed_names import timed_name

ATTEMPTS = 5

log = logging.getLogger(__name__)


def rebuild_all(rebuild: Rebuild) -> list[Run]:
    """`rebuild.job` has the new plan and the old epoch."""
    old = rebuild.job
    catalog = Catalog.read(old.archive.store)
    migration.add_bookkeeping(old.tables, catalog)
    migration.take_names(old, catalog)
    for _ in range(ATTEMPTS):
        with suppress(Conflict):
            new, snapshot, built = _build_and_decide(rebuild)
            break
        log.info("Another command changed the archive during the build; starting again.")
    else:
        raise _kept_changing()
    if built.blocked:
        log.info("Nothing was switched, since a day is held; the old tables stay in use.")
        return [replace(run, status="planned") if run.status == "published" else run for run in built.runs]

    view.define(new.tables)
    finish(old.target, Catalog.read(old.archive.store))
    old.archive.drop(snapshot.objects)
    old.archive.ledger.discard()
    job = startup.apply(old.plan, old.target)
    drop_tables(job.target, new.suffix)
    refiling.refile_waiting(job)
    held = {run.day for run in built.runs if run.status == "held"}
    for run in (run for run in built.runs if run.sealed and run.status == "published"):
        expiry.seal_arrivals(job, run, job.archive.sources(run.day))
    late = [day for day in survey.outlook(job).to_rebuild() if day not in held]
    again = replace(rebuild, job=job, name=f"{rebuild.name}_late").publish(late)
    return sorted({run.day: run for run in (*built.runs, *again)}.values(), key=lambda run: run.day)


def preview_all(rebuild: Rebuild, catalog: Catalog) -> list[Run]:
    """Build the new epoch in a scratch folder and scratch tables, of which the catalog never hears."""
    old = rebuild.job
    migration.add_bookkeeping(old.tables, catalog)
    with scratch_folder(old.archive.store) as scratch:
        new = job_for(old, catalog, scratch.folder, f"__{old.spec.name}{SCRATCH}{timed_name()}")
        try:
            built = build(replace(rebuild, job=new), old, Snapshot.take(old, catalog))
            changes = {run.day: compare.by_content(new.tables, old.tables, run.day) for run in built.runs}
        except Conflict:
            raise _kept_changing() from None
        finally:
            drop_tables(old.target, new.suffix)
    log.info("Nothing was switched.")
    return [replace(run, status="planned", changes=changes[run.day]) for run in built.runs]


def _kept_changing() -> HeadraceError:
    return HeadraceError("Other commands changed the archive during the build. Run this again when they have ended.")


def _build_and_decide(rebuild: Rebuild) -> tuple[Job, Snapshot, Built]:
    """Steps 1 and 2. Unless the catalog then says that the switch has begun, the new epoch is removed again."""
    old, store, epoch = rebuild.job, rebuild.job.archive.store, f"e{timed_name()}"
    earlier = Catalog.read(store)
    if earlier.supersedes(old.epoch):
        raise _taken_over()
    catalog = earlier.change(store, building=epoch)
    discard(old, earlier.building)
    new = job_for(old, catalog, epoch, f"__{epoch}")
    try:
        snapshot = Snapshot.take(old, catalog)
        built = build(replace(rebuild, job=new), old, snapshot)
        if not built.blocked:
            # A load that requests a replacement during a build changes the catalog afterwards. So either its request
            # is seen here, or one of the two changes fails.
            catalog = Catalog.read(store)
            if catalog.building != epoch:
                raise _taken_over()
            if snapshot.overtaken(old):
                raise Conflict
            after = migration.described(new, Catalog(generation=max(catalog.generation, new.generation)))
            catalog.change(store, switching_to=after)
    finally:
        catalog = Catalog.read(store)
        if epoch not in (catalog.epoch, catalog.switching_to and catalog.switching_to.epoch):
            discard(old, epoch)
        # An erasure has discarded the build, so whatever came of it counts for nothing, and it starts again.
        if catalog.building is None and catalog.epoch == old.epoch:
            raise Conflict
    return new, snapshot, built


def _taken_over() -> HeadraceError:
    return HeadraceError("Another `replay --all` was started meanwhile, and has taken over.")


def finish(target: Target, catalog: Catalog) -> Catalog:
    """Put the new epoch's tables in place of the old ones. This is safe to repeat."""
    if catalog.switching_to is None:
        return catalog
    after, suffix = catalog.switching_to, f"__{catalog.switching_to.epoch}"
    # The lock goes first: from then on a rebuild under the old spec cannot commit.
    for name in sorted(_tables_with(target, suffix), key=lambda name: name != f"{target.name}_lock{suffix}"):
        # Policies may have changed during the build, and the copy replaces them.
        clients.warehouse(target).protect_like(name, name.removesuffix(suffix))
        clients.warehouse(target).copy(name, name.removesuffix(suffix))
    # With no layout, the next job to start points the view back at the usual names.
    changes = dict(after) | {
        "layout": "",
        "views": sorted({*catalog.views, *after.views}),
        "retired": [*catalog.retired, catalog.epoch],
    }
    return catalog.change(clients.store(target), **changes)


def _tables_with(target: Target, suffix: str) -> list[str]:
    """A suffix holds a name that was made at random for one build, so no one else's table can have it."""
    return [name for name in clients.warehouse(target).tables() if name.endswith(suffix)]


def left_by_switches(job: Job, catalog: Catalog) -> list[str]:
    """The tables that a `replay --all` had copied into place, but not yet dropped, when it was killed."""
    switched = tuple(f"__{epoch}" for epoch in (catalog.epoch, *catalog.retired) if epoch != FIRST_EPOCH)
    return [name for name in job.tables.warehouse.tables() if name.endswith(switched)] if switched else []


def drop_tables(target: Target, suffix: str) -> None:
    for name in _tables_with(target, suffix):
        clients.warehouse(target).drop(name)


def discard(old: Job, epoch: str | None) -> None:
    """Remove an epoch that never came into use."""
    if epoch:
        warehouse = old.tables.warehouse
        drop_tables(old.target, f"__{epoch}")
        warehouse.query(f"DELETE FROM {warehouse.ref(old.tables.runs)} WHERE epoch = @epoch", {"epoch": epoch})
        replace(old.archive, epoch=epoch).discard()
