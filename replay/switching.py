"""`replay --all` for a changed identity or type: build a new epoch beside the one in use, then switch to it.

Until the catalog says `switching_to`, nothing in use has changed. From then on other commands refuse to run, and
running `replay --all` again finishes the switch.
"""

import logging
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, date, datetime

from headrace import clients, migration
from headrace.archive.catalog import Catalog
from headrace.archive.objects import Archived
from headrace.errors import HeadraceError
from headrace.job import Job
from headrace.replay import refiling, runs
from headrace.replay.rebuild import checks, compare
from headrace.replay.rebuild.days import Rebuild
from headrace.replay.runs import Finding, Run
from headrace.target import Target
from headrace.timed_names import timed_name

log = logging.getLogger(__name__)


def rebuild_all(rebuild: Rebuild, catalog: Catalog) -> Iterator[Run]:
    """`rebuild.job` has the new spec and the old epoch. A dry run builds everything too, and then does not switch."""
    old, store = rebuild.job, clients.store(rebuild.job.target)
    epoch = f"e{timed_name()}"
    abandoned, catalog = catalog.building, catalog.change(store, building=epoch)
    _discard(old, abandoned)
    new = Job.of(old.plan, old.target, epoch, suffix=f"__{epoch}")
    try:
        sources = old.archive.counted(old.epoch) + [item for e in catalog.retired for item in old.archive.counted(e)]
        results, blocked = _build(replace(rebuild, job=new, dry_run=False), old, sources)
        if rebuild.dry_run:
            for run in results:
                run.changes = compare.by_content(new.tables, old.tables, run.day)
        switching = not (blocked or rebuild.dry_run)
        if switching:
            catalog = Catalog.read(store)
            if catalog.building != epoch:
                raise HeadraceError("Another `replay --all` was started after this one, and has taken over.")
            after = Catalog.model_validate(migration.described(new.tables, []))
            catalog = catalog.change(store, switching_to=after)
    finally:
        if (Catalog.read(store).switching_to or Catalog()).epoch != epoch:
            _discard(old, epoch)
    if not switching:
        log.info(
            "Nothing was switched%s.", "" if rebuild.dry_run else ", since a day is held; the old tables stay in use"
        )
        yield from (
            replace(run, status="planned") if rebuild.dry_run or run.status == "published" else run for run in results
        )
        return

    new.tables.warehouse.ensure_view(new.tables.view, new.tables.current(new.tables.visible))
    finish_switch(old.target, catalog)
    for item in sources:
        store.delete(item.name)
    job = Job.start(old.spec, old.target)
    drop_tables(job.target, epoch)
    # What a consumer archived during the build.
    refiling.gather_strays(job)
    late = [day for day in runs.pending(job) if day not in {run.day for run in results if run.status == "held"}]
    again = replace(rebuild, job=job, name=f"{rebuild.name}_late").days(late)
    yield from sorted({run.day: run for run in (*results, *again)}.values(), key=lambda run: run.day)


def _build(rebuild: Rebuild, old: Job, sources: list[Archived]) -> tuple[list[Run], bool]:
    """Returns each day's run, and whether a held one bars the switch."""
    new, warehouse = rebuild.job, clients.warehouse(old.target)
    migration.create(new.tables)
    log.info("Refiling %s archive objects.", f"{len(sources):,}")
    try:
        dated = refiling.copy(new, sources, new.archive)
    except FileNotFoundError:
        raise HeadraceError("The archive was compacted while it was being refiled. Run `replay --all` again.") from None
    counted = warehouse.query(
        f"SELECT event_date, COUNT(*) AS n FROM {warehouse.ref(old.tables.view)} GROUP BY event_date"
    )
    visible: dict[date, int] = dict(zip(counted["event_date"].to_pylist(), counted["n"].to_pylist(), strict=True))

    def lost(day: date, finding: Finding) -> Run:
        return Run(rebuild.run_id(day), day, datetime.now(UTC), new.fingerprint, "", 0, checks=[finding], status="held")

    results = {run.day: run for run in rebuild.days(list(new.archive.days()))}
    for day, rows in visible.items():
        if not dated[day]:
            cause = "none of its messages has a readable time under this spec"
            results[day] = lost(day, checks.rows_lost(rows, cause) if day in dated else checks.empty_archive())
    # A day that was held before, and shows no rows, loses nothing by staying held.
    harmless = runs.held(old.tables).keys() - visible.keys()
    blocked = any(run.status == "held" and day not in harmless for day, run in results.items())
    return [results[day] for day in sorted(results)], blocked


def finish_switch(target: Target, catalog: Catalog) -> Catalog:
    """Put the new epoch's tables in place of the old. Safe to repeat."""
    if catalog.switching_to is None:
        return catalog
    after, warehouse = catalog.switching_to, clients.warehouse(target)
    # The lock goes first: from then on a rebuild under the old spec cannot commit.
    for name in sorted(_tables_of(target, after.epoch), key=lambda name: not name.startswith(f"{target.name}_lock__")):
        warehouse.copy(name, name.removesuffix(f"__{after.epoch}"))
    # With no layout, the next job to start points the view back at the usual names.
    changes = {"identity": after.identity, "rules": after.rules, "layout": "", "building": None, "switching_to": None}
    return catalog.change(
        clients.store(target), epoch=after.epoch, retired=[*catalog.retired, catalog.epoch], **changes
    )


def _tables_of(target: Target, epoch: str) -> list[str]:
    return [name for name in clients.warehouse(target).tables() if name.endswith(f"__{epoch}")]


def drop_tables(target: Target, epoch: str) -> None:
    """Drop the tables that an epoch was built in."""
    for name in _tables_of(target, epoch):
        clients.warehouse(target).drop(name)


def _discard(job: Job, epoch: str | None) -> None:
    """Remove an epoch that never came into use. Its objects are copies."""
    if epoch:
        warehouse, store = clients.warehouse(job.target), clients.store(job.target)
        drop_tables(job.target, epoch)
        warehouse.query(f"DELETE FROM {warehouse.ref(job.tables.runs)} WHERE epoch = @epoch", {"epoch": epoch})
        for name in store.objects(epoch):
            store.delete(name)
