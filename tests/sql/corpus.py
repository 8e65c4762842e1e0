"""The expressions and queries in cases/, and the reference evaluator's answers to them in answers/."""

import itertools
import json
import math
import re
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path

FOLDER = Path(__file__).parent
#: queries.sql holds whole queries, over the tables of tables.sql. Each other file is a family of expressions.
FAMILIES = sorted({path.stem for path in FOLDER.glob("cases/*.sql")} - {"queries", "tables"})
#: The answer for a row on which an expression fails.
FAILS = "!"


def cases(family):
    """One to a line. A line with ${A,B} stands for one with A and one with B."""
    found = []
    for line in (FOLDER / "cases" / f"{family}.sql").read_text().splitlines():
        if line and not line.startswith("--"):
            parts = re.split(r"\$\{(.*?)\}", line)
            choices = (part.split(",") if place % 2 else [part] for place, part in enumerate(parts))
            found += map("".join, itertools.product(*choices))
    return list(dict.fromkeys(found))


def answers_path(family):
    return FOLDER / "answers" / f"{family}.jsonl"


def answers(family):
    """For each case, its type and its result for each row. The type is None where GoogleSQL refuses the case."""
    lines = map(json.loads, answers_path(family).read_text().rstrip("\n").split("\n"))
    return {case: (kind, results) for case, kind, results in lines}


def plain(value):
    """A value as JSON can hold it. A STRUCT is the list of its fields."""
    if isinstance(value, dict | list | tuple):
        return [plain(item) for item in (value.values() if isinstance(value, dict) else value)]
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, Decimal):
        return f"{value:.9f}".rstrip("0").rstrip(".")
    if isinstance(value, datetime):
        return str(value.replace(tzinfo=None))
    if isinstance(value, date | time):
        return str(value)
    return value.hex() if isinstance(value, bytes) else value


def agree(ours, theirs):
    """Floats may differ in their last two bits, as two C libraries' logarithms do."""
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(agree, ours, theirs))
    if isinstance(ours, float) and isinstance(theirs, float):
        return abs(ours - theirs) <= 4 * math.ulp(theirs)
    return type(ours) is type(theirs) and ours == theirs
