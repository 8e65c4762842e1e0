"""A job: a plan at work on one epoch of one target. Every Beam step carries one."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self

from headrace.archive import erasures, layout
from headrace.archive.catalog import Catalog
from headrace.archive.epoch import Archive
from headrace.archive.scratch import Scratch
from headrace.decode.decoder import Decoder
from headrace.decode.erasing import Eraser
from headrace.plan.plan import Plan
from headrace.services import clients
from headrace.spec import Spec
from headrace.tables.definitions import Tables
from headrace.target import Target


@dataclass(frozen=True)
class _StoredPlan:
    """Where a worker finds its plan. Two that have the same contents are equal, wherever they are kept."""

    fingerprint: str
    settings: str
    target: Target = field(compare=False)
    name: str = field(compare=False)


@lru_cache(maxsize=4)
def _read_plan(stored: _StoredPlan) -> Plan:
    return Plan.loads(clients.store(stored.target).read(stored.name), stored.settings)


@dataclass(frozen=True)
class Job:
    """A job is pickled without its plan, which can hold large lookups. A worker reads the plan from the archive."""

    target: Target
    epoch: str
    #: The catalog's count of applied plans when this job started. Rows and runs carry it.
    generation: int
    #: Every time rule that the epoch has used, and the generation since which the applied one has been in use.
    rules: tuple[str, ...]
    rule_since: int
    #: The plan's fingerprint and settings.
    fingerprint: str
    settings: str
    #: The name of the archive's object that holds the plan.
    plan_object: str
    #: Added to the tables' names while `replay --all` builds beside the tables in use.
    suffix: str = ""
    plan_in_memory: Plan | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, plan: Plan, target: Target, catalog: Catalog) -> Self:
        """This changes nothing anywhere. `startup.prepare` gives a job that may write."""
        fingerprint = plan.fingerprint(catalog.epoch, target.is_local)
        return cls(
            target=target,
            epoch=catalog.epoch,
            generation=catalog.generation,
            rules=tuple(catalog.rules),
            rule_since=catalog.rule_since,
            fingerprint=fingerprint,
            settings=plan.settings,
            plan_object=layout.plan(fingerprint),
            plan_in_memory=plan,
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"plan_in_memory": None}

    def shared_through(self, scratch: Scratch) -> Self:
        """The same job, whose workers can read its plan even if it has not been applied, as in a dry run."""
        scratch.write("plan.json", self.plan.dumps())
        return replace(self, plan_object=scratch.path("plan.json"))

    def superseded(self) -> bool:
        """Whether `replay --all` has moved the pipeline on to another epoch."""
        return Catalog.read(clients.store(self.target)).supersedes(self.epoch)

    @property
    def plan(self) -> Plan:
        return self.plan_in_memory or _read_plan(
            _StoredPlan(self.fingerprint, self.settings, self.target, self.plan_object)
        )

    @property
    def spec(self) -> Spec:
        return self.plan.spec

    @property
    def decoder(self) -> Decoder:
        return self.plan.decoder

    def eraser(self) -> Eraser:
        """It knows every erasure that has been recorded up to this moment."""
        return Eraser(self.spec, self.decoder, erasures.in_force(clients.store(self.target)))

    @property
    def archive(self) -> Archive:
        return Archive(clients.store(self.target), self.epoch, self.plan.time_rule, self.rules)

    @property
    def tables(self) -> Tables:
        warehouse = clients.warehouse(self.target)
        names, is_billed = self.target.dataset_names, not self.target.is_local
        return Tables(self.spec, self.decoder.columns, self.epoch, warehouse, names, self.suffix, is_billed)
