"""What is wrong with the rows of a batch, and which of a row's problems becomes its reason."""

import re
from collections.abc import Mapping

import numpy as np

from headrace.spec import Spec

#: The rows that have a problem, and what it is. A row's first problem in the list is its reason.
Problems = list[tuple[np.ndarray, str]]
_KINDS = {"^the transform": "transform", "^where:": "where", "^not (valid|a) JSON": "not_json", "limit": "over_a_limit"}


def reason_group(reason: str) -> str:
    """A reason without its line or record number, so that like reasons can be counted together."""
    return re.sub(r" \((line|record) .*\)$", "", reason)


def reason_kind(reason: str, spec: Spec) -> str:
    """A label for metrics. It has only the spec's words and these, so it quotes no event and takes few values."""
    if reason in spec.rules:
        return "rule:" + re.sub(r"\s+", "_", reason)
    if (column := re.split(r"[:.[]", reason)[0]) in spec.columns:
        return f"column:{column}"
    if (lookup := reason.removeprefix("no match in the lookup ")) in spec.lookups:
        return f"lookup:{lookup}"
    return next((kind for words, kind in _KINDS.items() if re.search(words, reason)), "unreadable")


def grouped(problems: Mapping[int, str]) -> Problems:
    rows: dict[str, list[int]] = {}
    for row, problem in problems.items():
        rows.setdefault(problem, []).append(row)
    return [(np.array(found), problem) for problem, found in rows.items()]


class Verdicts:
    """The first reason that each row was given. A row's code is the place of its reason in `reasons`, or 0."""

    def __init__(self, count: int) -> None:
        self.codes = np.zeros(count, np.int32)
        self.reasons: list[str | None] = [None]

    def give(self, rows: np.ndarray, reason: str) -> np.ndarray:
        """Give the reason to those rows (indexes or a mask) that have none yet, and return them."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        rows = rows[self.codes[rows] == 0]
        self.codes[rows] = len(self.reasons)
        self.reasons.append(reason)
        return rows
