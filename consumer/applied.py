"""Following the applied plan. A running job takes up whatever `up`, `load`, `replay` or `deploy` last applied."""

import logging
import math
import threading
import time
from dataclasses import replace
from functools import lru_cache

from headrace.archive import layout
from headrace.archive.catalog import Catalog
from headrace.errors import ServiceError
from headrace.plan.job import Job
from headrace.plan.plan import Plan
from headrace.services import backoff, clients
from headrace.services.in_flight import LOOK_EVERY_SECONDS

log = logging.getLogger(__name__)


def applied(started: Job, fresh: bool = False) -> Job:
    """The job that stands in for `started` now. On Google Cloud it may be a few seconds old, unless `fresh`.

    While `replay --all` switches tables there is none, and this waits as it would in an outage.
    """
    return _follower(started).job(0 if fresh or started.target.is_local else LOOK_EVERY_SECONDS)


class _Follower:
    def __init__(self, started: Job) -> None:
        self._job, self._looked_at = started, -math.inf
        self._lock = threading.Lock()

    def job(self, oldest_seconds: float) -> Job:
        # The caller's check before each wait may ask for the job too, and would then wait for this lock.
        with self._lock, backoff.before_each_wait(lambda: None):
            if time.monotonic() - self._looked_at >= oldest_seconds:
                backoff.retry("Reading the applied spec", self._look, self._job.target.patience_seconds)
            return self._job

    def _look(self) -> None:
        job, store, now = self._job, clients.store(self._job.target), time.monotonic()
        catalog = Catalog.read(store)
        changed = (catalog.epoch, catalog.generation, catalog.settings) != (job.epoch, job.generation, job.settings)
        if catalog.switching_to or (changed and not store.exists(layout.plan(catalog.plan))):
            again = job.target.command("replay --all")
            raise ServiceError(f"`replay --all` is switching to its new tables. If it has ended, run: {again}", True)
        if changed:
            plan = Plan.loads(store.read(layout.plan(catalog.plan)), catalog.settings)
            self._job = replace(Job.of(plan, job.target, catalog), settings=catalog.settings)
            log.info("The consumer has taken up the changed spec.")
        self._looked_at = now


_follower = lru_cache(maxsize=8)(_Follower)
