"""The columns of a sample, and the texts that seem to mean null in it."""

from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from headrace import limits
from headrace.decode import fields
from headrace.inspection import sample
from headrace.producer.infer import naming, scalars
from headrace.spec import Column

#: These mean null wherever they stand. The others may be a country's code or a real answer.
PLAIN_NULLS = ("N/A", "n/a", "#N/A", "NULL", "null", "\\N", "NaN", "nan")
NULLS = (*PLAIN_NULLS, "NA", "None", "none", "-", "?")
#: An object with more fields than this is taken for a map, whose keys are data.
RECORD_FIELDS = 200
JSON = Column(type="JSON")


@dataclass
class Inferred:
    columns: dict[str, Column] = field(default_factory=dict)
    nulls: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)


def infer(objects: list[bytes]) -> Inferred:
    """A text counts as null only if that gives some column a type, and takes no likely value from another."""
    habits = scalars.Habits(_has_bare_numbers(objects), decimal_commas=False)
    trial = _Inference(NULLS, habits)
    columns = trial.columns(objects)
    unsafe = [text for text in NULLS if text in trial.in_typed & trial.in_text and text not in PLAIN_NULLS]
    nulls = tuple(text for text in NULLS if text in trial.in_typed and text not in unsafe)
    commas = _has_decimal_commas(columns)
    if unsafe or commas:
        trial = _Inference(nulls, replace(habits, decimal_commas=commas))
        columns = trial.columns(objects)
    notes = [
        f"{text!r} may mean null, but a text column holds it too. If it does, add it to `nulls`." for text in unsafe
    ]
    if nulls:
        notes.append(f"Guessed that {', '.join(map(repr, nulls))} means null, in every column.")
    return Inferred(columns, nulls, trial.notes + notes)


def _has_bare_numbers(objects: list[bytes]) -> bool:
    values = fields.pick(objects, _distinct_fields(objects)[: limits.COLUMNS])[0].values()
    return any(fields.starts(tokens, "-0123456789").any() for tokens in values)


def _has_decimal_commas(columns: dict[str, Column]) -> bool:
    return any(column.format == "decimal_comma" or _has_decimal_commas(column.fields) for column in columns.values())


def _distinct_fields(objects: list[bytes]) -> list[str]:
    """Names that differ only in case are one field, unless some object has both."""
    names: dict[str, None] = {}
    clashing: set[str] = set()
    for shape in sample.shapes(objects):
        names |= dict.fromkeys(shape)
        seen: dict[str, str] = {}
        clashing |= {name.casefold() for name in shape if seen.setdefault(name.casefold(), name) != name}
    first: dict[str, str] = {}
    return [
        name
        for name in names
        if name and (first.setdefault(name.casefold(), name) == name or name.casefold() in clashing)
    ]


class _Inference:
    def __init__(self, nulls: tuple[str, ...], habits: scalars.Habits) -> None:
        self._nulls = nulls
        self._habits = habits
        self._room = limits.COLUMNS - 1
        self.notes: list[str] = []
        #: The possible nulls met in columns that got a type, and in those that stayed text.
        self.in_typed: set[str] = set()
        self.in_text: set[str] = set()

    def columns(self, objects: list[bytes], path: tuple[str, ...] = ()) -> dict[str, Column]:
        sources = _distinct_fields(objects)
        if len(sources) > self._room and not path:
            self.notes.append(
                f"Only the first {self._room:,} of {len(sources):,} fields are columns: that is the limit."
            )
        sources = sources[: self._room]
        self._room -= len(sources)
        tokens = fields.pick(objects, sources)[0] if sources else {}
        columns = {}
        for source, name in naming.column_names(sources).items():
            column = self._column(tokens[source].drop_null(), (*path, name))
            columns[name] = column.model_copy(update={"sources": [] if source == name else [source]})
        return columns

    def _column(self, tokens: pa.Array, path: tuple[str, ...]) -> Column:
        if len(tokens) and fields.starts(tokens, "[").all():
            items = fields.elements(fields.only(tokens, "[", "[]"))[0]
            if not len(items) or items.null_count or fields.starts(items, "[").any():
                return JSON
            column = self._single(items, path).model_copy(update={"repeated": True})
            return column if scalars.reads(column, tokens, self._nulls) else JSON
        return self._single(tokens, path)

    def _single(self, tokens: pa.Array, path: tuple[str, ...]) -> Column:
        if not fields.starts(tokens, "{[").any():
            return self._scalar(tokens, path)
        objects = fields.only(tokens, "{", "{}")
        count = len(_distinct_fields(objects))
        plain = fields.starts(tokens, "{").all() and len(path) < limits.RECORD_DEPTH
        if plain and 0 < count <= min(RECORD_FIELDS, self._room):
            return Column(type="RECORD", fields=self.columns(objects, path))
        return JSON

    def _scalar(self, tokens: pa.Array, path: tuple[str, ...]) -> Column:
        column, doubt = scalars.guess(path[-1], tokens, self._nulls, self._habits)
        texts = sample.texts(tokens)
        met = set(texts.filter(pc.is_in(texts, pa.array(NULLS))).unique().to_pylist())
        (self.in_text if column.type == "STRING" else self.in_typed).update(met)
        if doubt:
            self.notes.append(
                f"{'.'.join(path)} is left as STRING, since {doubt.value[:60]!r} is ambiguous: {doubt.problem}. "
                f"Give it its type, with {doubt.settings}"
            )
        return column
