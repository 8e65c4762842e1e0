"""The columns of a sample, and the texts that seem to mean null in it."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace import limits
from headrace.decode import fields, paths, wrapped
from headrace.decode.columns import Reader
from headrace.files.declared import UNTYPED
from headrace.files.inspection import epochs, sample
from headrace.producer.infer import connect, declared_types, naming, odd_rows, scalars
from headrace.producer.infer.objects import plain_column
from headrace.producer.infer.sampling import Sample
from headrace.spec import Column
from headrace.spec.columns import TIME_TYPES
from headrace.spec.formats import EPOCH_FORMATS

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
    #: Fields that describe the events, and are no part of them.
    ignored: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Field:
    """The values that one field has throughout the sample."""

    #: The names of its column and of the records around it.
    path: tuple[str, ...]
    tokens: pa.Array
    #: For each token, the index of the sample's object that holds it.
    rows: np.ndarray
    declared: pa.DataType
    #: The names along its path as the events spell them.
    sources: tuple[str, ...]

    @property
    def name(self) -> str:
        return ".".join(self.path)

    def where(self, mask: np.ndarray) -> "_Field":
        return replace(self, tokens=self.tokens.filter(mask), rows=self.rows[mask])


def infer(found: Sample) -> Inferred:
    """A text counts as null only if that gives some column a type, and takes no likely value from another."""
    habits = scalars.Habits(_has_bare_integers(found.objects), decimal_commas=False)
    trial = _Inference(found, NULLS, habits)
    columns = trial.top_columns()
    unsafe = [text for text in NULLS if text in trial.in_typed & trial.in_text and text not in PLAIN_NULLS]
    nulls = tuple(text for text in NULLS if text in trial.in_typed and text not in unsafe)
    commas = _has_decimal_commas(columns)
    if unsafe or commas:
        trial = _Inference(found, nulls, replace(habits, decimal_commas=commas))
        columns = trial.top_columns()
    notes = [
        f"{text!r} may mean null, but a text column holds it too. If it does, add it to `nulls`." for text in unsafe
    ]
    if nulls:
        notes.append(f"Guessed that {', '.join(map(repr, nulls))} means null, in every column.")
    return Inferred(columns, nulls, trial.notes + notes, ("schema",) if trial.connect else ())


def _has_bare_integers(objects: list[bytes]) -> bool:
    """BigQuery's exports have none: they put integers in quotes, and only floating-point numbers are bare."""
    members = sample.members(objects, _distinct_fields(objects)[: limits.COLUMNS]).values()
    numbers = (tokens.filter(fields.starts(tokens, "-0123456789")) for tokens in members)
    return any(pc.all(pc.match_substring_regex(bare, r"^-?\d+$")).as_py() for bare in numbers)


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


def source_of(name: str, siblings: set[str]) -> str:
    """The `from` for a field. `session.id` is written exactly where it could be taken for a field of `session`."""
    heads = {str(head).casefold() for head, rest in paths.first_steps(name) if rest is not None}
    return paths.exact(name) if heads & siblings or paths.has_brackets(name) else name


def _described(column: Column) -> str:
    return column.type + (f" with format {column.format}" if column.format else "")


class _Inference:
    def __init__(self, found: Sample, nulls: tuple[str, ...], habits: scalars.Habits) -> None:
        self._sample = found
        self._nulls = nulls
        self._habits = habits
        self._room = limits.COLUMNS - 1
        self.connect = connect.declared(found.objects)
        self.notes: list[str] = []
        #: The possible nulls met in columns that got a type, and in those that stayed text.
        self.in_typed: set[str] = set()
        self.in_text: set[str] = set()

    def top_columns(self) -> dict[str, Column]:
        objects = self._sample.objects
        names = ["payload"] if self.connect else _distinct_fields(objects)
        if len(names) > self._room:
            self.notes.append(f"Only the first {self._room:,} of {len(names):,} fields are columns: that is the limit.")
        declared = declared_types.merged(self._sample.declared)
        whole = _Field((), pa.array([]), np.arange(len(objects)), UNTYPED, ())
        return self._columns(objects, whole, names[: self._room], declared)

    def _columns(
        self, objects: list[bytes], parent: _Field, names: list[str], declared: dict[str, pa.DataType]
    ) -> dict[str, Column]:
        self._room -= len(names)
        members, siblings = sample.members(objects, names), set(map(str.casefold, names))
        columns = {}
        for own_name, name in naming.column_names(names).items():
            kind, spelled = declared.get(own_name, UNTYPED), (*parent.sources, own_name)
            values = _Field((*parent.path, name), members[own_name], parent.rows, kind, spelled)
            column = self._column(values.where(fields.present(values.tokens)))
            sources = [] if own_name == name else [source_of(own_name, siblings)]
            columns[name] = column.model_copy(update={"sources": sources})
        return columns

    def _column(self, values: _Field) -> Column:
        tokens, listed = values.tokens, declared_types.is_list(values.declared)
        by_schema = values.sources in self.connect.lists
        has_lists = (len(tokens) or by_schema) and fields.starts(tokens, "[").all()
        if not (listed or (values.declared == UNTYPED and has_lists)):
            return self._single(values)
        items, offsets = fields.elements(fields.only(tokens, "[", "[]"))
        kind = declared_types.stored(values.declared.value_type) if listed else UNTYPED
        elements = replace(values, tokens=items, rows=np.repeat(values.rows, np.diff(offsets)), declared=kind)
        unfit = ~fields.present(items) | fields.starts(items, "[")
        if unfit.any() or declared_types.is_list(kind) or not (len(items) or kind != UNTYPED or by_schema):
            return self._as_json(elements, unfit)
        column = self._single(elements).model_copy(update={"repeated": True})
        return column if listed or scalars.reads(column, tokens, self._nulls) else JSON

    def _single(self, values: _Field) -> Column:
        tokens, kind = values.tokens, values.declared
        is_record = pa.types.is_struct(kind)
        if kind != UNTYPED and not is_record:
            return self._declared(values)
        if not is_record and (column := self._by_connect(values)):
            return column
        # Debezium's `before` is null throughout a sample of inserts, and only the schema shows its fields.
        unseen = [] if len(tokens) else list(self.connect.members.get(values.sources, ()))
        if not (is_record or unseen) and not fields.starts(tokens, "[").any():
            bare = replace(values, tokens=wrapped.unwrapped(tokens))
            if fields.starts(tokens, "{").any() and (column := plain_column(tokens, self._nulls)):
                self._count_nulls(bare, column)
                return column
            if not fields.starts(bare.tokens, "{").any():
                return self._scalar(bare)
        if not fields.starts(tokens, "{").all():
            shapes = [fields.starts(tokens, "{"), fields.starts(tokens, "["), ~fields.starts(tokens, "{[")]
            return self._as_json(values, ~max(shapes, key=np.count_nonzero))
        objects = fields.only(tokens, "{", "{}")
        declared = declared_types.merged(kind) if is_record else {}
        names = list(filter(None, declared or unseen)) or _distinct_fields(objects)
        most = self._room if is_record else min(RECORD_FIELDS, self._room)
        if len(values.path) < limits.RECORD_DEPTH and 0 < len(names) <= most:
            return Column(type="RECORD", fields=self._columns(objects, values, names, declared))
        return JSON

    def _by_connect(self, values: _Field) -> Column | None:
        """The column that Kafka Connect's schema declares. A text or a whole number may yet turn out to be a time."""
        columns = self.connect.columns.get(values.sources, [])
        if len(columns) > 1:
            self.notes.append(f"{values.name} has different types in the sample's schemas, so its values decide.")
        if len(columns) != 1:
            return None
        [column] = columns
        if column in (scalars.TEXT, Column(type="INT64")):
            guess = self._guess(values, values.tokens).column
            column = guess if guess.type in TIME_TYPES else column
        self._count_nulls(values, column)
        self._note_rejected(values, column, scalars.unreadable(column, values.tokens, self._nulls))
        return column

    def _as_json(self, values: _Field, odd: np.ndarray) -> Column:
        if odd.sum() == 1 and len(odd) >= odd_rows.ENOUGH:
            self.notes.append(f"{values.name} is JSON only because of {self._show(values, np.flatnonzero(odd))}.")
        return JSON

    def _declared(self, values: _Field) -> Column:
        column = Column(type=declared_types.column_type(values.declared))
        if column.type == "JSON":
            return column
        self._count_nulls(values, column)
        if pa.types.is_decimal(values.declared) and column.type == "STRING":
            self.notes.append(
                f"{values.name} is STRING, since decimal({values.declared.precision}, {values.declared.scale}) may not "
                "fit the 29 digits and 9 decimals of NUMERIC. If its values always do, make it NUMERIC."
            )
        elif column.type in ("STRING", "INT64"):
            hint = self._guess(values, values.tokens)
            if hint.column.type in TIME_TYPES:
                self.notes.append(
                    f"{values.name} is {column.type}, as the file declares, but could be {_described(hint.column)}."
                )
            elif hint.reason == scalars.HOLDS_JSON:
                self.notes.append(f"{values.name} is left as STRING, since {hint.reason}")
        self._note_rejected(values, column, scalars.unreadable(column, values.tokens, self._nulls))
        return column

    def _scalar(self, values: _Field) -> Column:
        texts = Reader(self._nulls, "UTC").column("", scalars.TEXT, [values.tokens])[0]
        filled = values.where(fields.present(pc.if_else(pc.equal(pc.utf8_trim_whitespace(texts), ""), None, texts)))
        guess = self._guess(filled, filled.tokens)
        if guess != scalars.Guess(scalars.TEXT) or not (of_the_rest := self._guess_without_misfits(filled)):
            self._note_deciding_value(filled, guess.column)
        else:
            guess = of_the_rest
        self._count_nulls(values, guess.column)
        if guess.reason:
            self.notes.append(f"{values.name} is left as STRING, since {guess.reason}")
        unit = next((each for each in guess.column.formats if each in EPOCH_FORMATS), None)
        if unit and len(odd := epochs.in_other_units(filled.tokens, unit)):
            token, place = filled.tokens[odd[0]].as_py(), self._sample.place(filled.rows[odd[0]])
            self.notes.append(epochs.other_unit_note(values.name, unit, token, place, len(odd)))
        return guess.column

    def _guess(self, values: _Field, tokens: pa.Array) -> scalars.Guess:
        # A folder's name can only give a text, whatever the files under it do with numbers.
        from_folder = values.name in self._sample.partition
        habits = replace(self._habits, bare_integers=False) if from_folder else self._habits
        return scalars.guess(values.path[-1], tokens, self._nulls, habits)

    def _guess_without_misfits(self, values: _Field) -> scalars.Guess | None:
        """The guess for a column that is text only because of a few values, if it is such a column."""
        for odd in odd_rows.misfits(values.tokens, self._nulls):
            rest = self._guess(values, scalars.without(values.tokens, odd))
            if rest.column == scalars.TEXT:
                if rest.reason:
                    return rest
                continue
            different = set(sample.texts(values.tokens.take(odd)).to_pylist())
            if len(different) > odd_rows.DIFFERENT_SLIPS or different & set(NULLS):
                self.notes.append(
                    f"{values.name} is STRING only because of {self._show(values, odd)}. "
                    f"The rest are {_described(rest.column)}."
                )
                return scalars.Guess(scalars.TEXT)
            self._note_rejected(values, rest.column, odd)
            return rest
        return None

    def _note_rejected(self, values: _Field, column: Column, odd: np.ndarray) -> None:
        if len(odd):
            self.notes.append(
                f"{values.name} is {column.type}, which rejects {self._show(values, odd)}. "
                "To keep such a row, add its value to `nulls`, or make the column STRING."
            )

    def _note_deciding_value(self, values: _Field, column: Column) -> None:
        if found := odd_rows.deciding_value(values.tokens, lambda some: self._guess(values, some).column, column):
            self.notes.append(
                f"{values.name} is {_described(column)} only because of {self._show(values, np.array([found[0]]))}. "
                f"Without it, it would be {_described(found[1])}."
            )

    def _count_nulls(self, values: _Field, column: Column) -> None:
        texts = sample.texts(values.tokens)
        met = set(texts.filter(pc.is_in(texts, pa.array(NULLS))).unique().to_pylist())
        (self.in_text if column.type in ("STRING", "BYTES") else self.in_typed).update(met)

    def _show(self, values: _Field, places: np.ndarray) -> str:
        """The first of these values and its row, and how many others there are."""
        token = values.tokens[places[0]].as_py() or "null"
        more = f" and {len(places) - 1:,} more" if len(places) > 1 else ""
        return f"{token[:60]} in {self._sample.place(values.rows[places[0]])}{more}"
