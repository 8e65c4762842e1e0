"""Telling an edit of the spec, which is a request, from a change in the data that it names, which is not."""

import json
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from headrace.archive import plans
from headrace.decode.decoder import FILTERED
from headrace.plan.job import Job

#: These keys turn no record away.
_HARMLESS = {"reports", "checks", "keep"}


@dataclass(frozen=True)
class Edits:
    """The reasons for turning a record away that the user has asked for: any at all, or those with these starts."""

    any_reason: bool = False
    starts: tuple[str, ...] = ()

    def explain(self, reason: str) -> bool:
        return self.any_reason or reason.startswith(self.starts)


@lru_cache(maxsize=16)
def since(job: Job, fingerprint: str) -> Edits:
    """What has been edited since the plan with this fingerprint. If that is not known, nothing has been."""
    if fingerprint == job.fingerprint or not (stored := plans.find(job.archive.store, fingerprint)):
        return Edits()
    return between(json.loads(stored), json.loads(job.plan.dumps()))


def between(before: dict[str, Any], after: dict[str, Any]) -> Edits:
    """Both are stored plans. If a lookup's contents have changed too, each edit explains only its own reasons."""
    old, new = before["spec"], after["spec"]
    keys, files = _changed(old, new) - _HARMLESS, _changed(before.get("files", {}), after["files"])
    lookups = _changed(*map(_matching, (old, new)))
    if not _changed(before["lookups"], after["lookups"]) - lookups:
        return Edits(any_reason=bool(keys or files))
    starts = [f"no match in the lookup {name}" for name in lookups]
    starts += _changed(old.get("rules", {}), new.get("rules", {}))
    starts += [f"{name}{mark}" for name in _changed(old["columns"], new["columns"]) for mark in ":.["]
    starts += [FILTERED, "where:"] if "where" in keys else []
    starts += ["the transform", "filtered by the transform"] if "transform" in keys or files else []
    return Edits(starts=tuple(starts))


def _matching(spec: dict[str, Any]) -> dict[str, Any]:
    """The keys of each lookup that decide whether a record has a match."""
    return {name: lookup | {"take": None} for name, lookup in spec.get("lookups", {}).items()}


def _changed(old: dict[str, Any], new: dict[str, Any]) -> set[str]:
    return {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}
