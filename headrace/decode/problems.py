"""What is wrong with the rows of a batch, and which of a row's problems becomes its reason."""

import re
from collections.abc import Mapping

import numpy as np

#: The rows that have a problem, and what it is. A row's first problem in the list is its reason.
Problems = list[tuple[np.ndarray, str]]


def reason_group(reason: str) -> str:
    """A reason without its line or record number, so that like reasons can be counted together."""
    return re.sub(r" \((line|record) .*\)$", "", reason)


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
