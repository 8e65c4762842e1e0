"""What a Beam step carries: a few names, from which any worker can get the spec, the decoder and the services."""

from __future__ import annotations

import base64
import json
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa

from headrace import clients, identity, migration, sql
from headrace.archive.catalog import Catalog
from headrace.archive.filing import Archive
from headrace.decode import Decoder
from headrace.errors import Conflict, UsageError
from headrace.lookups import read_lookups
from headrace.spec import Spec
from headrace.tables import Tables
from headrace.target import Target

PLAN_VERSION = 1


class Plan:
    """A spec with its lookups, as they were when a job started."""

    def __init__(self, spec: Spec, lookups: dict[str, pa.Table]) -> None:
        sql.check_queries(spec)
        self.spec = spec
        self.decoder = Decoder(spec, lookups)
        self.time_rule = identity.time_rule(spec)
        self._lookups = lookups

    @classmethod
    def read(cls, spec: Spec, target: Target) -> Plan:
        tables = any(lookup.table for lookup in spec.lookups.values())
        return cls(spec, read_lookups(spec, clients.warehouse(target) if tables else None))

    def _settings(self) -> dict[str, object]:
        """What decides a day's rows and reports. Keys at their defaults are left out, so new keys change nothing."""
        return self.spec.model_dump(by_alias=True, exclude_defaults=True, exclude={"stream", "gcp"})

    def fingerprint(self, epoch: str) -> str:
        lookups = {name: (str(table.schema), table.to_pydict()) for name, table in self._lookups.items()}
        return identity.short_hash([epoch, self._settings(), lookups])

    def dumps(self) -> bytes:
        lookups = {}
        for name, table in self._lookups.items():
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, table.schema) as writer:
                writer.write_table(table)
            lookups[name] = base64.b64encode(sink.getvalue()).decode()
        return json.dumps({"version": PLAN_VERSION, "spec": self._settings(), "lookups": lookups}, indent=1).encode()

    @classmethod
    def loads(cls, content: bytes, settings: str) -> Plan:
        stored = json.loads(content)
        lookups = {
            name: pa.ipc.open_stream(base64.b64decode(text)).read_all() for name, text in stored["lookups"].items()
        }
        return cls(Spec.model_validate(stored["spec"] | json.loads(settings)), lookups)


_plans: dict[tuple[str, str], Plan] = {}


@dataclass(frozen=True)
class Job:
    target: Target
    epoch: str
    #: Of the spec, the lookups and the epoch. A published day with another fingerprint is pending.
    fingerprint: str
    #: The spec's `stream` and `gcp` as JSON. They change no row, so they are no part of the fingerprint.
    settings: str
    suffix: str = ""

    @classmethod
    def of(cls, plan: Plan, target: Target, epoch: str, suffix: str = "") -> Job:
        """Changes nothing anywhere: other processes can use the job only after `share`."""
        settings = plan.spec.model_dump_json(include={"stream", "gcp"}, exclude_defaults=True)
        job = cls(target, epoch, plan.fingerprint(epoch), settings, suffix)
        _plans[job.fingerprint, settings] = plan
        return job

    @classmethod
    def inspect(cls, spec: Spec, target: Target) -> tuple[Job, Catalog]:
        """For commands that only look. The spec may be one that the pipeline would refuse."""
        if target.is_local:
            clients.warehouse(target).schema(f"{spec.name}_lock")
            # Fails at once, and says so, if the services are down.
        catalog = Catalog.read(clients.store(target))
        if not catalog.number:
            flag = "" if target.is_local else " --target gcp"
            raise UsageError(f"The pipeline {spec.name} has no tables yet. Create them: headrace up{flag}")
        return cls.of(Plan.read(spec, target), target, catalog.epoch), catalog

    @classmethod
    def start(cls, spec: Spec, target: Target) -> Job:
        """Read the lookups and add any new columns and reports. Raises NeedsRebuild for any deeper change."""
        job, catalog = cls.inspect(spec, target)
        with suppress(Conflict):
            migration.apply(job.tables, clients.store(target), catalog)
            return job.share()
        return cls.start(spec, target)

    def share(self) -> Job:
        clients.store(self.target).create(f"plans/{self.fingerprint}.json", self.plan.dumps())
        return self

    def superseded(self) -> bool:
        catalog = Catalog.read(clients.store(self.target))
        return catalog.epoch != self.epoch or catalog.switching_to is not None

    @property
    def plan(self) -> Plan:
        if (self.fingerprint, self.settings) not in _plans:
            content = clients.store(self.target).read(f"plans/{self.fingerprint}.json")
            _plans[self.fingerprint, self.settings] = Plan.loads(content, self.settings)
        return _plans[self.fingerprint, self.settings]

    @property
    def spec(self) -> Spec:
        return self.plan.spec

    @property
    def decoder(self) -> Decoder:
        return self.plan.decoder

    @property
    def archive(self) -> Archive:
        return Archive(clients.store(self.target), self.epoch, self.plan.time_rule)

    @property
    def tables(self) -> Tables:
        return Tables(self.spec, self.decoder.columns, self.epoch, clients.warehouse(self.target), self.suffix)
