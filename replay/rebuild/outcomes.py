"""Publishing or holding a day that has been judged, and keeping the archive's records in step with that."""

from collections.abc import Sequence

from headrace.plan.job import Job
from headrace.replay.holds import losses
from headrace.replay.rebuild import judging, together
from headrace.replay.rebuild.candidate import Candidate
from headrace.replay.rebuild.judging import StagedDay
from headrace.replay.retention import expiry
from headrace.replay.runs.committing import commit
from headrace.replay.runs.record import Run
from headrace.services.storage import concurrently


def publish(job: Job, run: Run, candidate: Candidate, known: StagedDay) -> None:
    _keep_manifest(job, run, known)
    candidate.publish(run, known.published, known.undisturbed)
    _settle(job, run, known)


def publish_together(job: Job, days: Sequence[together.Passed]) -> None:
    concurrently.each(lambda each: _keep_manifest(job, each.run, each.known), days)
    together.commit(job, days)
    concurrently.each(lambda each: _settle(job, each.run, each.known), days)


def hold(job: Job, run: Run, previous: Run | None) -> None:
    run.status = "held"
    commit(job.tables, run, previous, [])


def _keep_manifest(job: Job, run: Run, known: StagedDay) -> None:
    run.manifest = job.archive.ledger.keep_manifest(run.day, known.sources.objects)


def _settle(job: Job, run: Run, known: StagedDay) -> None:
    if any(check.name == losses.ARCHIVE_SHRANK for check in run.failed):
        judging.accept_loss(job, run, known)
    job.archive.ledger.settle(run.day, str(run.manifest), known.sources.objects, run.started_at)
    if run.sealed and not job.suffix:
        expiry.seal_arrivals(job, run, known.sources)
