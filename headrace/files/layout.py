"""How a separated file is laid out, judged from its first rows: separator, padding, and where the header is."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from headrace.errors import UsageError
from headrace.files.rows import Dialect, Splitter

SEPARATORS = ",;\t|"
SAMPLE_ROWS = 200
TITLE_ROWS = 30
WIDE_TITLE_ROWS = 8
_NAME = re.compile(r"(?!(n/?a|nan|null|none|unknown)$)[^\W\d].{0,60}")
_TITLE_WORD = re.compile(r"(?i)\b(report|export|exported|printed|generated|prepared|confidential)\b(?! (id|no)\b)")
#: Words that are common in the names of columns, and rare in titles, units and values.
_NAMING_WORD = re.compile(
    r"(?i)(?<![a-z])(id|key|code|sku|name|date|day|time|timestamp|amount|price|cost|total|value|count|qty|quantity"
    r"|status|type|category|city|country|email|customer|product|item|description)(?![a-z])|_at$|(?-i:[a-z](Id|ID|No|Date)$)"
)
_FIGURE = re.compile(r"\s*[-+$€£]?\d[\d\s.,:/TZ+%-]*")


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    header_line: int
    header: list[str]
    #: The most fields that a row may have. It is more than the header has if most rows end in spare separators.
    widest: int


@dataclass(frozen=True)
class _Row:
    line: int
    text: str
    fields: list[str]

    @property
    def filled(self) -> list[str]:
        return [field for field in self.fields if field.strip()]

    @property
    def figures(self) -> int:
        return sum(map(_is_figure, self.fields))

    @property
    def width(self) -> int:
        """The number of fields up to the last one that holds something."""
        return max(index for index, field in enumerate(self.fields, 1) if field.strip())

    def fits(self, header: "_Row") -> bool:
        return len(self.fields) >= header.width and self.width <= len(header.fields)


def find_layout(
    text: str, name: str, delimiter: str | None, header_row: int | None, lines_before: int
) -> Layout | None:
    """The layout, or None if the table does not start in this text, which follows `lines_before` lines of the file."""
    declared = re.match(r'"?sep=(.)"?[,;\t]*\r?\n', text, re.IGNORECASE)
    if declared:
        text = "\n" + text[declared.end() :]
    if header_row:
        above = header_row - 1 - lines_before
        *titles, text = text.split("\n", min(above, len(text)))
        if len(titles) < above or not text:
            return None
        if not text.partition("\n")[0].strip(SEPARATORS + ' \r"'):
            raise UsageError(f"{name} has no header on line {header_row}: that line is blank. Check --header-row.")
        text = "\n" * above + text
    title_rows = TITLE_ROWS if header_row is None else 0
    named = delimiter if delimiter is not None else declared and declared[1]
    separator = _checked(named) if named is not None else _choose_separator(text, name, title_rows)
    rows = _table(text, separator, title_rows)
    if not rows:
        return None
    if header_row == 0:
        names = [f"column_{position}" for position in range(1, _usual_length(rows) + 1)]
        return Layout(_dialect("", rows, separator), 1 if declared else 0, names, len(names))
    header, body = rows[0], rows[1:]
    for line, raw, fields in islice(Splitter(Dialect(separator, True)).split(text, last=True), header.line):
        if fields is None and line < header.line and (header_row or separator in raw):
            raise UsageError(f"{name}, line {line}: the header has a quote that is not closed. Mend that line.")
    widest = len(header.fields)
    if body and 2 * sum(len(row.fields) > widest >= row.width for row in body) > len(body):
        widest = _usual_length(body)
    dialect = _dialect(header.text, body, separator)
    return Layout(dialect, header.line, [field.strip() for field in header.fields], widest)


def _checked(delimiter: str) -> str:
    separator = "\t" if delimiter.lower() in ("\\t", "tab") else delimiter
    if len(separator) != 1 or separator in '"\r\n':
        raise UsageError(f"--delimiter takes one character, such as ';', or the word tab; got {delimiter!r}.")
    return separator


def _choose_separator(text: str, name: str, title_rows: int) -> str:
    """Choose the separator that fits the most rows. Among equals, the earliest and then the widest header wins."""
    tables = {separator: _table(text, separator, title_rows) for separator in SEPARATORS if separator in text}
    tables = {separator: rows for separator, rows in tables.items() if rows and len(rows[0].fields) > 1}
    if not tables:
        return ","
    fitting = {separator: sum(row.fits(rows[0]) for row in rows) for separator, rows in tables.items()}
    ranks = {
        separator: (all(row.fits(rows[0]) for row in rows[1:2]), -rows[0].line, rows[0].width)
        for separator, rows in tables.items()
        if fitting[separator] + 1 >= 0.8 * max(fitting.values())
    }
    best = [separator for separator, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1:
        raise UsageError(
            f"The separator of {name} is ambiguous: {best[0]!r} and {best[1]!r} both fit. "
            f"Name it, as in --delimiter {best[1]!r}."
        )
    return best[0]


def _table(text: str, separator: str, title_rows: int) -> list[_Row]:
    """The first rows that hold anything, from the header on. The header is looked for in the first `title_rows`."""
    split = Splitter(Dialect(separator, spaces_after=True)).split(text, last=True)
    filled = (_Row(line, raw, fields) for line, raw, fields in split if fields and "".join(fields).strip())
    rows = list(islice(filled, SAMPLE_ROWS))
    usual = _usual_length(rows) if rows else 0
    if title_rows and (start := _below_wide_titles(rows, usual)):
        return rows[start:]
    for index, row in enumerate(rows[:title_rows]):
        if all(_is_title(above, row) for above in rows[:index]) and _could_head(row, rows[index + 1 :], usual):
            return rows[index:]
    return rows


def _below_wide_titles(rows: list[_Row], usual: int) -> int:
    """Where the header is, if the titles above it fill as many cells as a header might. Otherwise 0."""
    for index, row in enumerate(rows[1:WIDE_TITLE_ROWS], 1):
        below = [other for other in rows[index + 1 :] if len(other.fields) == usual]
        if not below or len(row.fields) != usual or not _has_only_names(row, max(other.width for other in below)):
            continue
        columns = ([other.fields[place] for other in below if other.fields[place].strip()] for place in range(usual))
        numeric = [place for place, cells in enumerate(columns) if 2 * sum(map(_is_figure, cells)) > len(cells)]
        if all(_is_title(above, row) or _is_wide_title(above, row, numeric) for above in rows[:index]):
            return index
    return 0


def _has_only_names(row: _Row, width: int) -> bool:
    names = [field.strip().lower() for field in row.filled]
    is_whole = row.width == width and all(field.strip() for field in row.fields[width - len(names) : width])
    return is_whole and len(set(names)) == len(names) > 1 and all(map(_NAME.fullmatch, names))


def _is_wide_title(row: _Row, header: _Row, numeric: list[int]) -> bool:
    """`numeric` are the columns of numbers or times. A row of units also has words there, but not those of names."""
    own, others = (sum(bool(_NAMING_WORD.search(field)) for field in each.filled) for each in (row, header))
    is_ragged = len(set(row.filled)) < len(header.filled) and bool(row.fields[0].strip())
    is_apart = header.line > row.line + 1
    if not numeric:
        return (is_ragged or is_apart) and not own and 2 * others > len(header.filled)
    if (
        len(numeric) > 1
        and row.figures
        and all(_is_figure(field) for place, field in enumerate(row.fields) if place in numeric)
    ):
        return False
    if not (is_ragged or re.search(r"[A-Z ]", "".join(field.strip() for field in row.filled))):
        return False  # Single words in lower case are a header's.
    if any(map(_TITLE_WORD.search, row.filled)):
        return True
    is_odd = is_ragged or any(re.search(r"\b\d{4}\b|:", field) for field in row.filled)
    return others > own or (is_odd and (others > 0 or len(numeric) > 1) and others >= own)


def _is_figure(field: str) -> bool:
    return bool(_FIGURE.fullmatch(field))


def _usual_length(rows: list[_Row]) -> int:
    counts = Counter(len(row.fields) for row in rows)
    return max(counts, key=lambda length: (counts[length], length))


def _could_head(row: _Row, below: list[_Row], usual: int) -> bool:
    """Whether the row names most of the columns that the rows below it fill."""
    if row.text.startswith("# ") or not row.width <= usual or row.figures == len(row.filled):
        return False
    used = max((other.width for other in below if len(other.fields) == usual), default=row.width)
    return len(row.fields) >= used and (
        2 * len(row.filled) > used or (len(row.filled) == used - 1 and row.width == used)
    )


def _is_title(row: _Row, header: _Row) -> bool:
    """A row that might itself be the header, above rows that are too long, is never passed over."""
    cells, names = len(row.filled), len(header.filled)
    if row.text.startswith("#"):
        return True
    return cells < names and (cells == 1 or not header.figures or (2 * cells <= names and header.line > row.line + 1))


def _dialect(header: str, body: list[_Row], separator: str) -> Dialect:
    header, *rows = (re.sub(r'"[^"]*"', "q", text) for text in (header, *(row.text for row in body)))
    after, before = (_padded(header, "".join(rows), separator, pad) for pad in (f"{separator} ", f" {separator}"))
    return Dialect(separator, after, before)


def _padded(header: str, below: str, separator: str, padding: str) -> bool:
    """Whether most of the header's separators have this padding, or every one in the rows below."""
    in_header = 2 * header.count(padding) >= header.count(separator) > 0
    return in_header or below.count(padding) == below.count(separator) > 3
