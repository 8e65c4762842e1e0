"""Names that BigQuery and Pub/Sub accept, made from a file's own."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import filterfalse

from pydantic import TypeAdapter, ValidationError

from headrace.files.formats import uncompressed_name
from headrace.files.partitions import is_partition
from headrace.spec.columns import ColumnName
from headrace.spec.references import RESERVED_COLUMNS, is_reserved
from headrace.sql.grammar import RESERVED_WORDS

_valid_column = TypeAdapter(ColumnName).validate_python


def words(name: str) -> list[str]:
    """`PULocationID` and `pu location id` are the same three words."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def is_tracing_id(name: str) -> bool:
    """OpenTelemetry's trace and span ids are hexadecimal, even where a sample's happen to have only digits."""
    return "".join(words(name)).endswith(("traceid", "spanid"))


def pipeline_name(path: str) -> str:
    """The name of the file or folder, without the date or partition that tomorrow's will not share."""
    stem = uncompressed_name("/".join(filterfalse(is_partition, path.split("/")))).stem
    name = re.sub(r"_+", "_", _ascii(stem))
    name = re.sub(r"_(19|20)\d\d(_?\d\d){1,2}$", "", name)[:100].strip("_")
    is_usable = re.match(r"(?!goog)[a-z]\w\w", name) and name.lower() not in RESERVED_WORDS
    return name if is_usable else f"events_{name}".rstrip("_")


def column_names(fields: list[str], taken: Iterable[str] = ()) -> dict[str, str]:
    """For each field, a column's name: its own where that is valid and free."""
    used = {name.lower() for name in (*RESERVED_COLUMNS, *taken)}
    names = {}
    for field in sorted(fields, key=lambda field: not _is_valid(field)):
        stem = field if _is_valid(field) else _ascii(field)[:280].strip("_") or f"column_{fields.index(field) + 1}"
        stem = f"_{stem}" if stem[0].isdigit() else stem
        stem = f"source_{stem.lstrip('_')}" if is_reserved(stem) else stem
        name, copy = stem, 1
        while name.lower() in used:
            copy += 1
            name = f"{stem[:280]}_{copy}"
        used.add(name.lower())
        names[field] = name
    return {field: names[field] for field in fields}


def _is_valid(name: str) -> bool:
    try:
        return bool(_valid_column(name))
    except ValidationError:
        return False


def _ascii(text: str) -> str:
    plain = "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    return re.sub(r"[^A-Za-z0-9_]+", "_", plain.replace("ß", "ss").replace("%", " percent "))
