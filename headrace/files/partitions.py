"""Partitioned folders: a folder named `dt=2024-03-01` gives the field `dt` to each event in the files under it."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import takewhile
from urllib.parse import unquote

import msgspec
import pyarrow as pa

from headrace import messages
from headrace.codecs import lenient

Partition = Mapping[str, str | None]

#: Hive, Spark and Arrow write this in place of a null value.
_NULL = "__HIVE_DEFAULT_PARTITION__"
_members = lenient.decoder(dict[str, msgspec.Raw])


def is_partition(folder: str) -> bool:
    return bool(re.match(r"[^=.][^=]*=", folder))


def partition_of(named: list[str], below: list[str]) -> Partition:
    """The values for a file in the folders `below` those that the user `named`.

    Of the named folders only the partitions at the end count, so that naming a whole table or one of its partitions
    gives the same values, and an unrelated folder further up gives none.
    """
    folders = [*reversed(list(takewhile(is_partition, reversed(named)))), *filter(is_partition, below)]
    values = {}
    for folder in folders:
        name, value = (unquote(os.fsencode(part), errors="backslashreplace") for part in folder.split("=", 1))
        values[name] = None if value == _NULL else value
    return values


def with_partition(batches: Iterable[pa.Table], partition: Partition) -> Iterator[pa.Table]:
    """Add the values at the end of each object. An event's own field of the same name is left as it is."""
    encode = msgspec.json.encode
    added = {name.casefold(): encode(name) + b":" + encode(value) for name, value in partition.items()}
    for batch in batches:
        rows = zip(batch["data"].to_pylist(), batch["attributes"].to_pylist(), strict=True)
        extended = [data if problem else _extend(data, added) for data, problem in rows]
        yield from messages.batches(batch.set_column(0, "data", pa.array(extended, pa.binary())))


def _extend(data: bytes, added: dict[str, bytes]) -> bytes:
    try:
        own = set(map(str.casefold, _members(data)))
    except (ValueError, RecursionError):
        return data  # The decoder will reject this row and say why.
    missing = [member for name, member in added.items() if name not in own]
    if not missing:
        return data
    return data.rstrip()[:-1] + (b"," if own else b"") + b",".join(missing) + b"}"
