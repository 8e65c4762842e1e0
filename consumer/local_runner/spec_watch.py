"""Telling the operator that a running consumer's spec is out of date. It keeps the spec that it started with."""

import logging
from contextlib import suppress
from pathlib import Path

from headrace.archive.catalog import Catalog
from headrace.errors import UsageError
from headrace.job import Job
from headrace.plan import deciding_keys
from headrace.spec import load_spec

log = logging.getLogger(__name__)


class SpecWatch:
    def __init__(self, job: Job, spec_path: Path | None) -> None:
        self._job, self._spec_path = job, spec_path
        self._modified_at = 0
        self._warned = False

    def warn_if_changed(self, catalog: Catalog) -> None:
        """Warns once, when another plan has been applied or the spec's file has been edited."""
        if not self._warned and (catalog.plan != self._job.fingerprint or self._edited()):
            self._warned = True
            log.warning(
                "The spec or its lookups have changed since this consumer started. It keeps the old ones, so new "
                "columns stay null. Restart it, and then bring its rows along: %s",
                self._job.target.command("replay --pending"),
            )

    def _edited(self) -> bool:
        # A file that is missing or half written is looked at again after its next change.
        with suppress(OSError, UsageError):
            if self._spec_path and (modified_at := self._spec_path.stat().st_mtime_ns) != self._modified_at:
                self._modified_at = modified_at
                return deciding_keys(load_spec(self._spec_path, self._job.target.environment)) != deciding_keys(
                    self._job.spec
                )
        return False
