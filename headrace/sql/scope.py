"""What the names in an expression refer to."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from headrace.sql.duck_types import quoted
from headrace.sql.values import UNKNOWN, Type, Value, field_of

#: The names and types of a query's result, or None where they are not known.
Columns = list[tuple[str, Type]] | None


class Source:
    """One item of a FROM clause."""

    def __init__(self, alias: str, columns: Iterable[tuple[str, Value]], whole: Value) -> None:
        self.alias = alias
        #: Whether `columns` has them all.
        self.known = True
        self.columns = {name.lower(): (name, value) for name, value in columns}
        #: What the alias stands for alone: a table's row, or an array's item.
        self.whole = whole
        #: For an UNNEST, SQL for each item's place in the array.
        self.place: str | None = None

    @classmethod
    def table(cls, alias: str, columns: Columns) -> "Source":
        names = Counter(name.lower() for name, _ in columns or ())
        # Only DuckDB can tell two columns of one name apart.
        columns = [(name, kind) for name, kind in columns or () if names[name.lower()] == 1]
        whole = 0 < len(columns) == names.total()
        table = quoted(alias)
        values = [(name, Value(f"{table}.{quoted(name)}", kind, simple=True)) for name, kind in columns or ()]
        row = Type("STRUCT", tuple(columns)) if whole else UNKNOWN
        source = cls(alias, values, Value(table, row, simple=True))
        source.known = whole
        return source

    @classmethod
    def unnest(cls, alias: str, item: Value, place: Value, offset: str | None) -> "Source":
        columns = [(alias or "f0_", item)]
        if item.type.name == "STRUCT":
            columns = [(name, field_of(item, number)) for number, (name, _) in enumerate(item.type.fields)]
        source = cls(alias, columns + ([(offset, place)] if offset else []), item)
        source.place = place.sql
        return source


@dataclass
class Scope:
    """The names of one SELECT, inside those of the queries around it."""

    parent: "Scope | None" = None
    sources: list[Source] = field(default_factory=list)
    #: The tables that WITH defines.
    tables: dict[str, Columns] = field(default_factory=dict)
    #: The SELECT's own columns, for the clauses that may name them.
    aliases: dict[str, Value] = field(default_factory=dict)
    #: SQL for how many times an expression here is computed for one row of a spec's expression.
    repeats: str | None = None
    #: Where the SELECT runs on a list: the list's name, and the name of one row in it.
    listed: tuple[str, str] | None = None

    def outwards(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    @property
    def depth(self) -> int:
        return len(list(self.outwards()))

    def inner(self) -> "Scope":
        return Scope(self, repeats=self.repeats)

    def find(self, path: list[str]) -> tuple[Value, list[str]] | None:
        """What the start of a dotted name refers to in this SELECT alone, and the fields that follow it."""
        first = path[0].lower()
        named = next((source for source in self.sources if source.alias.lower() == first), None)
        if named and len(path) > 1 and not named.place and path[1].lower() in named.columns:
            return named.columns[path[1].lower()][1], path[2:]
        if first in self.aliases and not (named and len(path) > 1):
            return self.aliases[first], path[1:]
        if named and named.place:
            return named.whole, path[1:]
        found = [source.columns[first][1] for source in self.sources if first in source.columns]
        if len(found) == 1:
            return found[0], path[1:]
        if found:  # Either JOIN ... USING made them one, or DuckDB will say that the name is ambiguous.
            return Value(quoted(path[0]), found[0].type, simple=True), path[1:]
        if named and named.known:
            return named.whole, path[1:]
        if not all(source.known for source in self.sources):
            return Value(".".join(map(quoted, path)), UNKNOWN, simple=True), []
        return None
