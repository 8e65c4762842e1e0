"""Finding the tables that a user's SQL reads, and naming them otherwise. The rest of its text stays as written."""

import re
from collections.abc import Callable, Collection, Iterable

from sqlglot import exp
from sqlglot.optimizer.scope import traverse_scope

from headrace import sql

_PATH = re.compile(r"(?:`[^`]*`|[\w-]+)(?:\s*\.\s*(?:`[^`]*`|[\w-]+))*")


def dataset_of(table: exp.Table) -> str:
    """What stands before the table's own name, in lower case."""
    return ".".join(part.name for part in table.parts[:-1]).lower()


def _named(tree: exp.Expr) -> list[exp.Table]:
    return [table for table in tree.find_all(exp.Table) if isinstance(table.this, exp.Identifier)]


@sql.bounded_nesting()
def stored_tables(tree: exp.Expr) -> list[exp.Table]:
    """The tables and views that a query reads, leaving out the names that its own WITH defines."""
    defined = {
        id(table)
        for scope in traverse_scope(tree)
        for table in scope.tables
        if not table.db and table.name.lower() in map(str.lower, scope.cte_sources)
    }
    return [table for table in _named(tree) if id(table) not in defined]


def in_datasets(text: str, datasets: Collection[str]) -> list[exp.Table]:
    """The tables that a statement names together with one of these datasets."""
    return [table for table in _named(sql.parse(text)) if dataset_of(table) in datasets]


def renamed(text: str, tables: Iterable[exp.Table], new_name: Callable[[exp.Table], str]) -> str:
    """`tables` come from parsing this very text. It is edited from its end, so that earlier positions stay true."""
    for table in sorted(tables, key=lambda table: table.this.meta["end"], reverse=True):
        # The parser is only sure of where a path ends, so the path is read backwards.
        end = table.this.meta["end"] + 1
        path = _PATH.match(text[:end][::-1])
        assert path is not None
        text = f"{text[: end - path.end()]}{new_name(table)}{text[end:]}"
    return text


def with_own_dataset(text: str, datasets: Collection[str], ref: Callable[[str], str]) -> str:
    """The statement with the warehouse's own name for each table that it names in one of `datasets`."""
    if not any(re.search(rf"{re.escape(name.rpartition('.')[2])}`?\s*\.", text, re.IGNORECASE) for name in datasets):
        return text
    return renamed(text, in_datasets(text, datasets), lambda table: ref(table.name))
