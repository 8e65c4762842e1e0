"""JSON tokens to the columns of a spec: nulls, fallback names, records and lists."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace import schema
from headrace.decode import fields, json_values, sizes, wrapped
from headrace.decode.fields import Picked, blank, present, starts
from headrace.decode.problems import Problems, Verdicts, grouped
from headrace.decode.values import read_texts
from headrace.errors import UsageError
from headrace.spec import Column
from headrace.spec.formats import BASE64_DECIMAL, JSON_TEXT

#: A quoted text can be blank only if one of these follows its opening quote.
_BLANK_OR_ESCAPED = '" \\'
_unescape = msgspec.json.Decoder(str).decode
#: The elements of lists are read in groups of about this size, since one message can hold millions.
_ELEMENT_BYTES_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Reader:
    """Reads columns under a spec's `nulls` and `timezone`. A problem starts with the path of its column."""

    nulls: tuple[str, ...]
    timezone: str
    #: Charged for the lists' elements and the texts, which are the parts of a row that a message can make large.
    budget: sizes.Budget = field(default_factory=lambda: sizes.Budget(math.inf))

    def read(self, objects: list[bytes], columns: Mapping[str, Column]) -> tuple[dict[str, pa.Array], Problems]:
        return self.read_picked(pick_columns(objects, columns), columns)

    def read_picked(self, picked: Picked, columns: Mapping[str, Column]) -> tuple[dict[str, pa.Array], Problems]:
        problems = grouped(picked.problems)
        values = {}
        for name, column in columns.items():
            candidates = [picked.tokens[path] for path in column.sources or [name]]
            values[name], found = self.column(name, column, candidates)
            problems += found
        return values, problems

    def column(self, path: str, column: Column, candidates: list[pa.Array]) -> tuple[pa.Array, Problems]:
        """The first of the candidates that is not null is the column's token."""
        sent = reduce(pc.coalesce, (self._without_nulls(tokens, column) for tokens in candidates))
        tokens, problems = _opened(path, sent, starts(sent, '"')) if column.format == JSON_TEXT else (sent, [])
        if column.repeated:
            values, found = self._list(path, column, tokens, bare=starts(sent, "["))
        else:
            values, found = self._one(path, column, tokens)
        problems += found
        if column.default is not None and column.scalar and tokens.null_count:
            default = default_of(column, self.timezone)
            self.budget.spend(tokens.null_count * len(column.default))
            values = pc.if_else(present(tokens), values, default)
        elif column.required and tokens.null_count:
            problems.append((np.flatnonzero(~present(tokens)), f"{path}: required, but missing or null"))
        return values, problems

    def _without_nulls(self, tokens: pa.Array, column: Column) -> pa.Array:
        """A blank text is a value in a STRING or JSON column, and null in any other."""
        if column.type not in ("RECORD", "JSON"):
            tokens = wrapped.unwrapped(tokens)
        keeps_blanks = column.type in ("STRING", "JSON") and not column.repeated and not column.format
        quoted = starts(tokens, '"')
        if not self.nulls and (keeps_blanks or not (quoted & starts(tokens, _BLANK_OR_ESCAPED, at=1)).any()):
            return tokens
        trimmed = pc.ascii_trim_whitespace(_texts(tokens, quoted))
        null = pc.is_in(trimmed, pa.array([*self.nulls, *([] if keeps_blanks else [""])], pa.string()))
        return blank(tokens, null.to_numpy(zero_copy_only=False))

    def _list(self, path: str, column: Column, tokens: pa.Array, bare: np.ndarray) -> tuple[pa.Array, Problems]:
        """A list takes the problem of its first bad element. `bare` marks the lists that were not inside a string."""
        problems = _where(present(tokens) & ~starts(tokens, "["), f"{path}: expected a list")
        items, offsets = fields.elements(fields.only(tokens, "[", "[]"))
        element = column.model_copy(update={"repeated": False})
        self.budget.spend(len(items) * sizes.least_bytes(element))
        in_bare_list = np.repeat(bare, np.diff(offsets))
        parts, verdicts = [], Verdicts(len(items))
        step = _ELEMENT_BYTES_AT_ONCE // sizes.working_bytes(element) + 1
        for start in range(0, len(items) or 1, step):
            values, found = self._elements(
                f"{path}[]", element, items[start : start + step], in_bare_list[start:][:step]
            )
            parts.append(values)
            for rows, problem in found:
                verdicts.give(rows + start, problem)
        bad = np.flatnonzero(verdicts.codes)
        owners, firsts = np.unique(np.searchsorted(offsets, bad, side="right") - 1, return_index=True)
        codes = verdicts.codes[bad[firsts]]
        problems += [(owners[codes == code], str(verdicts.reasons[code])) for code in np.unique(codes)]
        return pa.ListArray.from_arrays(offsets, pa.concat_arrays(parts), schema.field(path, column).type), problems

    def _elements(self, path: str, column: Column, items: pa.Array, bare: np.ndarray) -> tuple[pa.Array, Problems]:
        """Under `json_text`, the JSON is in a string either as a whole list or element by element, never both."""
        problems: Problems = []
        if column.format == JSON_TEXT:
            items, problems = _opened(path, items, starts(items, '"') & bare)
            column = column.model_copy(update={"format": None})
        items = self._without_nulls(items, column)
        values, found = self._one(path, column, items)
        return values, problems + found + _where(~present(items), f"{path}: a list cannot hold null")

    def _one(self, path: str, column: Column, tokens: pa.Array) -> tuple[pa.Array, Problems]:
        if column.type == "RECORD":
            return self._record(path, column, tokens)
        values, problems = (
            (tokens, json_values.unfit(tokens)) if column.type == "JSON" else self._scalar(column, tokens)
        )
        self.budget.spend(sizes.text_bytes(values))
        return values, [(rows, f"{path}: {problem}") for rows, problem in problems]

    def _record(self, path: str, column: Column, tokens: pa.Array) -> tuple[pa.Array, Problems]:
        objects = starts(tokens, "{")
        problems = _where(present(tokens) & ~objects, f"{path}: expected an object")
        children, inner = self.read(fields.only(tokens, "{", "{}"), column.fields)
        problems += [(rows[objects[rows]], f"{path}.{problem}") for rows, problem in inner]
        kind = schema.field(path, column).type
        return pa.StructArray.from_arrays(list(children.values()), fields=list(kind), mask=pa.array(~objects)), problems

    def _scalar(self, column: Column, tokens: pa.Array) -> tuple[pa.Array, Problems]:
        problems: Problems = []
        others = []
        if (nested := starts(tokens, "{[")).any():
            lists = starts(tokens, "[")
            values, problems = wrapped.read(blank(tokens, ~nested | lists), column, self.timezone)
            problems += _where(lists, f"expected {column.type}, got a list")
            others, tokens = [values], blank(tokens, nested)
        quoted = starts(tokens, '"')
        if column.type == "BYTES":
            problems += _where(present(tokens) & ~quoted, f"expected {column.format or 'base64'} text")
        if column.format == "decimal_comma":  # A bare JSON number always has a point.
            tokens = pc.if_else(quoted, tokens, pc.replace_substring(tokens, ".", ","))
        if column.format == BASE64_DECIMAL:  # Connect can also be set to write its decimals as bare numbers.
            values, unreadable = read_texts(blank(tokens, quoted), Column(type=column.type), self.timezone)
            others, problems, tokens = [*others, values], problems + unreadable, blank(tokens, ~quoted)
        values, unreadable = read_texts(_texts(tokens, quoted), column, self.timezone)
        return reduce(pc.coalesce, others, values), problems + unreadable


def pick_columns(objects: list[bytes], columns: Mapping[str, Column]) -> Picked:
    return fields.pick(objects, (path for name, column in columns.items() for path in column.sources or [name]))


def default_of(column: Column, timezone: str) -> pa.Scalar:
    """A default is written in the column's format, or as it would be with none. Raises ValueError if it is neither."""
    text, plain = pa.array([column.default], pa.string()), Column(type=column.type)
    for reading in (plain,) if column.format == BASE64_DECIMAL else (column, plain):
        values, problems = read_texts(text, reading, timezone)
        if not values.null_count:
            return values[0]
    raise ValueError(next(problem for rows, problem in problems if len(rows)))


def check_defaults(path: str, columns: Mapping[str, Column], timezone: str) -> None:
    for name, column in columns.items():
        check_defaults(f"{path}.{name}.fields", column.fields, timezone)
        try:
            if column.default is not None:
                default_of(column, timezone)
        except ValueError as error:
            raise UsageError(f"{path}.{name}.default: {column.default!r} is no {column.type}: {error}.") from None


def _where(mask: np.ndarray, problem: str) -> Problems:
    return [(np.flatnonzero(mask), problem)] if mask.any() else []


def _texts(tokens: pa.Array, quoted: np.ndarray) -> pa.Array:
    """What the quoted tokens say; other tokens as they are."""
    if not quoted.any():
        return tokens
    texts = pc.binary_slice(tokens.view(pa.binary()), 1, -1).view(pa.string())
    if quoted.sum() + tokens.null_count < len(tokens):
        texts = pc.if_else(quoted, texts, tokens)
    escaped = quoted & (sizes.occurrences(pa.chunked_array([tokens]), "\\") > 0)
    if not escaped.any():
        return texts
    plain = pa.array(list(map(_unescape, tokens.filter(escaped).view(pa.binary()).to_pylist())), pa.string())
    return pc.replace_with_mask(texts, pa.array(escaped), plain)


def _opened(path: str, tokens: pa.Array, chosen: np.ndarray) -> tuple[pa.Array, Problems]:
    """The tokens, with each chosen string replaced by the JSON that it holds."""
    inner, problems = json_values.parse(_texts(blank(tokens, ~chosen), chosen))
    return pc.if_else(chosen, inner, tokens), [(rows, f"{path}: {problem}") for rows, problem in problems]
