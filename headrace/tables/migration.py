"""Bringing the tables up to a changed spec, or refusing a change that the stored rows cannot be mixed with."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

import pyarrow as pa

from headrace.archive import plan_rewrites, plans
from headrace.archive.catalog import VERSION, Catalog
from headrace.errors import UsageError
from headrace.plan import identity, plan
from headrace.plan.job import Job
from headrace.schema import extends, quoted, sql_type
from headrace.services import in_flight
from headrace.services.warehouse import Table
from headrace.tables import binding, ownership, scrubbing, user_views, view
from headrace.tables.definitions import FORMAT_VERSION, Tables
from headrace.tables.earlier_runs import recognise_earlier_runs

log = logging.getLogger(__name__)


class NeedsRebuild(UsageError):
    """Only `replay --all` can apply this spec."""


def apply(job: Job, catalog: Catalog, always: bool = False) -> Job:
    """Add what the spec has gained, and record it. Unless `always`, an unchanged spec costs no warehouse call."""
    tables, store = job.tables, job.archive.store
    refuse_changed_identity(tables, catalog)
    if always or catalog.version < VERSION or catalog.layout != _layout(tables):
        shown = tables.warehouse.schema(tables.view)
        take_names(job, catalog)
        create(tables)
        if catalog.retired:
            _clear_emptied_days(tables)
        view.define(tables)
        user_views.define(tables, catalog.views)
        if shown and catalog.number:
            _warn_of_new_columns(job, shown.names)
    plans.keep(store, job.fingerprint, job.plan.dumps())
    if catalog.number and catalog.plan != job.fingerprint:
        plan_rewrites.restore(store, job.fingerprint, job.plan.dumps())
        recognise_earlier_runs(job)
    if job.spec.unstored and catalog.number and catalog.layout != _layout(tables):
        # Running consumers take up the plan first. With no layout recorded, a command that fails here is repeated.
        catalog = catalog.change(store, **dict(described(job, catalog)) | {"layout": ""})
        in_flight.require_ended(job.target, job.spec.stream.window)
        _clear_unstored(tables)
    if (wanted := described(job, catalog)) != catalog:
        catalog = catalog.change(store, **dict(wanted))
    return replace(job, generation=catalog.generation, rules=tuple(catalog.rules), rule_since=catalog.rule_since)


def described(job: Job, catalog: Catalog) -> Catalog:
    """The catalog as it is once the job's plan is applied."""
    changes: dict[str, object] = {
        "version": VERSION,
        "epoch": job.epoch,
        "identity": identity.identity_of(job.spec),
        "layout": _layout(job.tables),
        "settings": job.settings,
        "views": job.spec.view_names,
        "rules": [*(rule for rule in job.rules if rule != job.plan.time_rule), job.plan.time_rule],
    }
    if catalog.plan != job.fingerprint:
        changes |= {"plan": job.fingerprint, "generation": catalog.generation + 1, "applied_at": datetime.now(UTC)}
        if job.rules and job.rules[-1] != job.plan.time_rule:
            changes["rule_since"] = changes["generation"]
    return catalog.model_copy(update=changes)


def _layout(tables: Tables) -> str:
    types = [(field.name, sql_type(field)) for field in tables.columns]
    spec = tables.spec
    ranking = ["last"] * spec.keep.last + ["across days"] * tables.spans_days
    defined = [spec.views, spec.current] if spec.view_names else []
    return identity.short_hash([types, spec.keep.latest, spec.report_queries, *defined, *spec.unstored, *ranking])


def refuse_changed_identity(tables: Tables, catalog: Catalog) -> None:
    if catalog.switching_to:
        raise NeedsRebuild("`replay --all` has not finished switching to its new tables. Run: headrace replay --all")
    if catalog.number:
        _refuse(list(identity.changes(catalog.identity, tables.spec)))


def require_applied(tables: Tables, catalog: Catalog) -> None:
    """For commands that change no rows, and so do not add a new column or report themselves."""
    refuse_changed_identity(tables, catalog)
    add_bookkeeping(tables, catalog)
    if catalog.layout != _layout(tables) and _lacks_columns(tables):
        raise UsageError("The spec has new columns or reports. Add them to the tables first: headrace up")


def add_bookkeeping(tables: Tables, catalog: Catalog) -> None:
    """Give tables of an earlier format the empty tables and columns that this one adds, whatever the spec now says."""
    if catalog.version < VERSION:
        for table in tables.bookkeeping():
            tables.warehouse.ensure_table(table)
        if stored := tables.warehouse.schema(tables.daily):
            tables.warehouse.ensure_table(Table(tables.beaten, stored, "event_date"))


def take_names(job: Job, catalog: Catalog) -> None:
    """Raises UsageError if one of the pipeline's tables or reports would have the name of someone else's table."""
    tables = job.tables
    own = [tables.view, *(table.name for table in tables.definitions())]
    made_earlier = []
    if catalog.version == 1:
        # Format 1 recorded no owners. Its reports are those of its stored plans, and of the spec last applied.
        one_day = job.spec.model_copy(update={"unique": "per_day"})
        made_earlier = [*own, *_earlier_reports(job)]
        made_earlier += job.spec.reports if catalog.layout == _layout(replace(tables, spec=one_day)) else []
    if catalog.version < VERSION:
        made_earlier.append(tables.beaten)  # A command that only reads may have added it.
    ownership.take(tables.warehouse, job.spec.name, [*own, *job.spec.reports, *job.spec.view_names], made_earlier)
    user_views.hand_over_names(tables, catalog.views, _earlier_reports(job))


def _earlier_reports(job: Job) -> Iterator[str]:
    for stored in plans.every(job.archive.store):
        yield from plan.report_names(stored)


def create(tables: Tables) -> None:
    """Create the tables, or add their new columns. No column is added unless every type agrees."""
    warehouse = tables.warehouse
    definitions = tables.definitions()
    _refuse(list(dict.fromkeys(change for table in definitions for change in _type_changes(tables, table, "columns"))))
    for table in definitions:
        warehouse.ensure_table(table)
    reports = binding.report_tables(tables)
    _refuse([change for name, table in reports.items() for change in _type_changes(tables, table, f"reports.{name}")])
    binding.try_views(tables, reports)
    for table in reports.values():
        warehouse.ensure_table(table)
    lock = warehouse.ref(tables.lock)
    warehouse.query(
        f"INSERT INTO {lock} (epoch, commits, format_version) SELECT @epoch, 0, {FORMAT_VERSION} "
        f"FROM (SELECT COUNT(*) AS found FROM {lock}) AS _lock WHERE found = 0",
        {"epoch": tables.epoch},
    )


def _clear_unstored(tables: Tables) -> None:
    """A column may have been stored until now, and the previews of rejected messages may show it."""
    warehouse, unstored = tables.warehouse, {name.lower() for name in tables.spec.unstored}
    for table in (tables.live, tables.daily, tables.beaten, *tables.held_tables()):
        wanted = {"preview"} if table.endswith("_rejected") else unstored
        for field in (field for field in warehouse.schema(table) or [] if field.name.lower() in wanted):
            column = quoted(field.name)
            has_value = f"ARRAY_LENGTH({column}) > 0" if pa.types.is_list(field.type) else f"{column} IS NOT NULL"
            warehouse.query(f"UPDATE {warehouse.ref(table)} SET {column} = NULL WHERE {has_value}")
    warehouse.query(scrubbing.unquoting_rejections(tables, "TRUE"))
    warehouse.query(scrubbing.unquoting_findings(tables, "TRUE"))
    warehouse.discard_deleted()


def _clear_emptied_days(tables: Tables) -> None:
    """A report that was out of the spec during a switch of epoch still has rows for the days that it emptied."""
    ref = tables.warehouse.ref
    emptied = (
        f"SELECT event_date FROM {ref(tables.runs)} WHERE is_current "
        "GROUP BY event_date HAVING COUNTIF(epoch = @epoch) = 0"
    )
    for name in map(tables.report, tables.spec.reports):
        tables.warehouse.query(f"DELETE FROM {ref(name)} WHERE event_date IN ({emptied})", {"epoch": tables.epoch})


def _warn_of_new_columns(job: Job, shown: list[str]) -> None:
    """`shown` are the columns that the view had until now."""
    new = [name for name in job.tables.visible if name.lower() not in map(str.lower, shown)]
    gone = [name for name in shown if name.lower() not in map(str.lower, job.tables.visible)]
    if new and gone:
        log.warning(
            "The view has lost %s and gained %s. If a column was renamed and the events' field was not, give the new "
            "column `from: %s` in the spec.",
            *(", ".join(gone), ", ".join(new), gone[0]),
        )
    if new:
        log.warning(
            "Rows that were stored without %s have null there. Fill them in%s: %s",
            ", ".join(new),
            ", except on sealed days" if job.spec.retention.archive else "",
            job.target.command("replay --pending"),
        )


def _lacks_columns(tables: Tables) -> bool:
    """Whether `create` has anything to add. Raises NeedsRebuild where `create` would."""

    def lacking(key: str, table: Table) -> bool:
        _refuse(list(_type_changes(tables, table, key)))
        existing = {(field.name.lower(), sql_type(field)) for field in tables.warehouse.schema(table.name) or []}
        return not {(field.name.lower(), sql_type(field)) for field in table.schema} <= existing

    return any(lacking("columns", table) for table in tables.definitions()) or any(
        lacking(f"reports.{name}", table) for name, table in binding.report_tables(tables).items()
    )


def _refuse(changes: list[str]) -> None:
    if changes:
        raise NeedsRebuild(
            "The spec has changed in a way that cannot be mixed with the rows already stored:\n"
            + "".join(f"  {change}\n" for change in changes)
            + "Undo the change, or rebuild every day from the archive: headrace replay --all"
        )


def _type_changes(tables: Tables, table: Table, key: str) -> Iterator[str]:
    """A record that has only gained fields is no such change."""
    existing = {field.name.lower(): field for field in tables.warehouse.schema(table.name) or []}
    for field in table.schema:
        if not extends(field, was := existing.get(field.name.lower(), field)):
            yield f"{key}.{field.name} was {sql_type(was)}, and is now {sql_type(field)}"
