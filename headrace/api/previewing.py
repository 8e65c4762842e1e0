"""What `Draft`'s methods read from the services and the spec's files."""

import json
import logging
import os
from datetime import date

import pyarrow as pa

from headrace import limits
from headrace.archive import layout
from headrace.archive.catalog import Catalog
from headrace.decode.decoder import Decoder
from headrace.errors import UsageError
from headrace.plan import queries
from headrace.plan.job import Job
from headrace.plan.lookups import read_lookups
from headrace.plan.plan import Plan
from headrace.progress import OnProgress
from headrace.replay.preview import impact as impacts
from headrace.replay.preview import samples
from headrace.replay.preview.preview import Preview
from headrace.replay.preview.samples import Sample
from headrace.services import clients
from headrace.services.dead_letters import listing
from headrace.spec import Spec
from headrace.tables import startup
from headrace.target import Target

#: The lookups of a preview, under all that went into reading them.
Lookups = dict[str, dict[str, pa.Table]]


def of_archive(spec: Spec, target: Target, day: date | None) -> Sample:
    return samples.of_archive(_job(spec, target).archive, day)


def archived_days(spec: Spec, target: Target) -> list[date]:
    return list(_job(spec, target).archive.days())


def of_letters(target: Target) -> Sample:
    return samples.of_letters(*listing.collect(target, None, limits.SAMPLE_MESSAGES, None))


def erasures(target: Target) -> set[str]:
    """Names that an erasure adds to when it begins, and when it ends."""
    return set(clients.store(target).objects(layout.ERASURES)) if _may_have_archive(target) else set()


def preview(spec: Spec, target: Target, sample: Sample, known: Lookups) -> Preview:
    """Most edits leave the lookups as they are, so they are taken from `known` if they can be, and left there."""
    queries.refuse_malformed(spec)
    if (key := _lookups_key(spec)) not in known:
        known.clear()
        warehouse = clients.warehouse(target) if any(each.table for each in spec.lookups.values()) else None
        known[key] = read_lookups(spec, warehouse, target.dataset_names)
    return Preview(spec, Decoder(spec, known[key]), known[key], sample)


def impact(spec: Spec, target: Target, days: list[date], on_progress: OnProgress) -> impacts.Impact:
    job = _job(spec, target)
    return impacts.impact(job.archive, job.plan, startup.read_plan(spec, target), days, on_progress)


def rescues(spec: Spec, target: Target, reason: str | None) -> list[impacts.Rescue]:
    letters, complete = listing.collect(target, reason, limits.COMPARED_LETTERS, None)
    if not complete:
        logging.getLogger(__name__).warning("Only the first %s dead letters were tried.", f"{len(letters):,}")
    return impacts.rescues(startup.read_plan(spec, target).decoder, letters)


def _job(spec: Spec, target: Target) -> Job:
    """The job of the plan that was last applied. It reads the local archive even while the services are stopped."""
    if not _may_have_archive(target) or not (catalog := Catalog.read(clients.store(target))).number:
        raise UsageError(f"The pipeline {spec.name} has no archive yet. Take the sample from a file.")
    store = clients.store(target)
    if not (catalog.plan and store.exists(stored := layout.plan(catalog.plan))):
        raise UsageError(f"The spec has not been applied by this release. Apply it: {target.command('up')}")
    return Job.of(Plan.loads(store.read(stored), catalog.settings), target, catalog)


def _may_have_archive(target: Target) -> bool:
    return not target.is_local or os.path.isdir(target.archive_root)


def _lookups_key(spec: Spec) -> str:
    paths = [spec.folder / each.file for each in spec.lookups.values() if each.file]
    stamps = [path.stat().st_mtime_ns for path in paths if path.exists()]
    types = [spec.columns[name].type for each in spec.lookups.values() for name in each.match]
    return spec.model_dump_json(include={"lookups", "nulls", "timezone"}) + json.dumps([stamps, types])
