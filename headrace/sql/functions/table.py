"""The table of GoogleSQL's functions and operators, and the means to write an entry.

An entry is a signature, such as `LEFT(STRING, INT64) STRING`, and either DuckDB's SQL or a Python function.
In a signature, `A|B` gives two names, `X?` is optional, `X...` repeats, `T` is any one type, and `ANY` is any type.
In SQL, `$0` is the first argument. It may be used many times, and is still computed once.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from headrace.sql.values import DATETIME, FLOAT64, JSON, STRING, TIMESTAMP, Type, Value, array, named, text

F = TypeVar("F", bound=Callable[..., Any])
#: SQL, or a function from the arguments to SQL. It returns a Value where the arguments decide the result's type.
Template = str | Callable[..., str | Value]

#: Starts the message of a failure that is raised in our SQL or our Python, so that it can be found in DuckDB's.
MARK = "headrace: "


class NoSuchForm(Exception):
    """A template raises this for arguments that GoogleSQL refuses although their types fit."""


@dataclass(frozen=True)
class Function:
    name: str
    takes: tuple[str, ...]
    gives: str
    template: Template
    #: SQL for the bytes by which the result may outgrow the arguments, where a row's values decide that.
    growth: str | None = None

    def parameters(self, count: int) -> list[str] | None:
        """The type that each of `count` arguments must have, or None if it does not take so many."""
        takes = list(self.takes)
        if takes and takes[-1].endswith("..."):
            takes += takes[-1:] * (count - len(takes))
        if count > len(takes) or not all("?" in kind for kind in takes[count:]):
            return None
        return [kind.rstrip("?.") for kind in takes[:count]]


FUNCTIONS: dict[str, list[Function]] = defaultdict(list)
#: Their templates take a function that writes one of DuckDB's aggregates, and then the arguments.
AGGREGATES: dict[str, list[Function]] = defaultdict(list)
#: The Python functions that SQL calls, by name, and whether each is given NULLs.
IN_PYTHON: dict[str, tuple[Callable[..., Any], bool]] = {}
#: For a function's name and an argument's place, what raises ValueError for a literal that GoogleSQL never takes there.
LITERAL_CHECKS: dict[tuple[str, int], Callable[[str], object]] = {}
#: DuckDB fixes the type that a Python function returns, so there is one entry point for each type.
ENTRY_POINTS = {
    named(kind): "headrace_" + re.sub(r"\W+", "_", kind.lower()).strip("_")
    for scalar in ("STRING", "BYTES", "INT64", "NUMERIC", "BOOL", "DATE", "TIME", "DATETIME")
    for kind in (scalar, f"ARRAY<{scalar}>")
}


def define(signature: str, template: Template, growth: str | None = None, table: dict = FUNCTIONS) -> None:
    names, takes, gives = re.split(r"[()] ?", signature)
    for name in [names] if not names.strip("|") else names.split("|"):
        table[name].append(Function(name, tuple(filter(None, takes.split(", "))), gives, template, growth))


def python(*signatures: str, nulls: bool = False, growth: str | None = None) -> Callable[[F], F]:
    """Let SQL call the function, which fails a row by raising an exception.

    A NULL argument makes the result NULL, unless `nulls` is set. A TIMESTAMP is a naive datetime in UTC, and JSON is
    text. An argument that the signature calls ANY comes as two: the name of its type, and its value.
    """

    def register(function: F) -> F:
        IN_PYTHON[function.__name__] = function, nulls
        for signature in signatures:
            define(signature, _calling(function, signature), growth)
        return function

    return register


def _calling(function: Callable[..., Any], signature: str) -> Template:
    _, takes, gives = re.split(r"[()] ?", signature)
    kinds = takes.split(", ")

    def template(*arguments: Value) -> str:
        passed = []
        for place, argument in enumerate(arguments):
            if kinds[min(place, len(kinds) - 1)].startswith("ANY"):
                passed.append(text(str(argument.type)))
            passed.append(in_utc(argument.sql) if argument.type == TIMESTAMP else argument.sql)
        return call(function, named(gives), *passed)

    return template


def call(function: Callable[..., Any], gives: Type, *arguments: str) -> str:
    """SQL that calls a function which `python` has registered."""
    # A float travels as text, because DuckDB takes Python's NaN for NULL.
    carriers = {FLOAT64: STRING, JSON: STRING, array(JSON): array(STRING), TIMESTAMP: DATETIME}
    sql = f"{ENTRY_POINTS[carriers.get(gives, gives)]}({', '.join([text(function.__name__), *arguments])})"
    if gives == TIMESTAMP:
        return from_utc(sql)
    return f"CAST({sql} AS {gives.duckdb})" if gives in carriers else sql


def run(name: str, *arguments: Any) -> Any:
    """What every entry point does."""
    function, nulls = IN_PYTHON[name]
    if not nulls and None in arguments:
        return None
    try:
        result = function(*arguments)
    except Exception as error:
        raise ValueError(f"{MARK}{error}") from None
    return repr(result) if isinstance(result, float) else result


def in_utc(timestamp: str) -> str:
    """A TIMESTAMP as the DATETIME that a clock in UTC shows. A cast would go through ICU, which is much slower."""
    return f"make_timestamp(epoch_us({timestamp}))"


def from_utc(datetime: str) -> str:
    return f"make_timestamptz(epoch_us({datetime}))"


def unless(condition: str, message: str, value: str) -> str:
    """SQL for the value, which fails where the condition holds. error() cannot stand inside TRY, so a cast fails."""
    failure = f"CASE WHEN {condition} THEN CAST({text(MARK + message)} AS BOOLEAN) END"
    return f"CASE WHEN {failure} THEN NULL ELSE {value} END"


def strict(arguments: Sequence[str], value: str) -> str:
    """SQL for the value, or for NULL where an argument is NULL."""
    return f"CASE WHEN {' AND '.join(f'{argument} IS NOT NULL' for argument in arguments)} THEN {value} END"


def let(value: str, body: str, name: str = "_it") -> str:
    """SQL for the body, in which `name` stands for the value."""
    return f"list_transform([{value}], lambda {name}: {body})[1]"
