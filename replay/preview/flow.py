"""How many of a preview's records get through each stage of the pipeline."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow.compute as pc

from headrace.decode.decoder import FILTERED
from headrace.decode.keys import key_bytes
from headrace.replay.preview.outcomes import texts
from headrace.replay.preview.preview import Preview

MISSES_SHOWN = 8


@dataclass(frozen=True)
class Stage:
    #: How many records leave it for the next stage, and how many it turns away.
    passed: int
    rejected: int = 0
    filtered: int = 0


@dataclass(frozen=True)
class Join:
    stage: Stage
    matches: int
    misses: int
    #: The commonest values that have no match, with their counts.
    missed: list[tuple[str, int]] = field(default_factory=list)


@dataclass(frozen=True)
class Flow:
    raw: int
    columns: Stage
    joins: dict[str, Join]
    rules: Stage
    #: How many records each rule rejects.
    by_rule: dict[str, int]


def flow(preview: Preview) -> Flow:
    """Each record is counted against the stage that gave it its reason."""
    spec, reasons = preview.spec, preview.decoded.reasons

    def given(*wanted: str) -> np.ndarray:
        return np.isin(reasons.fill_null("").to_numpy(zero_copy_only=False), wanted)

    unmatched = {name: given(f"no match in the lookup {name}") for name in spec.lookups}
    by_rules = given(FILTERED, "where: the condition fails on this row", *spec.rules)
    unread = reasons.is_valid().to_numpy(zero_copy_only=False) & ~np.logical_or.reduce([by_rules, *unmatched.values()])
    left = np.ones(len(reasons), bool)

    def stage(stopped: np.ndarray) -> Stage:
        left[stopped] = False
        return Stage(
            int(left.sum()),
            *(int((stopped & each).sum()) for each in (preview.decoded.rejected, preview.decoded.filtered)),
        )

    columns, joins = stage(unread), {}
    for name, stopped in unmatched.items():
        matches, missed = _tried(preview, name, left)
        joins[name] = Join(stage(stopped), matches, missed.total(), missed.most_common(MISSES_SHOWN))
    return Flow(len(reasons), columns, joins, stage(by_rules), {rule: int(given(rule).sum()) for rule in spec.rules})


def _tried(preview: Preview, lookup: str, arriving: np.ndarray) -> tuple[int, Counter[str]]:
    """How many of the arriving records match, and the values of those that do not."""
    values = preview.values.select(list(preview.spec.lookups[lookup].match)).filter(arriving)
    found = pc.is_in(
        key_bytes([column.combine_chunks() for column in values.columns]), preview.lookups[lookup].column(0)
    )
    missing = values.filter(pc.invert(found))
    rows = zip(*(texts(missing, name) for name in missing.column_names), strict=True)
    return len(values) - len(missing), Counter(
        ", ".join("null" if each is None else each for each in row) for row in rows
    )
