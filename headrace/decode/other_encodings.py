"""Messages that are not UTF-8 only in fields that no column reads."""

import re
from collections.abc import Mapping

import pyarrow as pa

from headrace.decode.columns import Reader
from headrace.decode.screening import NOT_UTF8
from headrace.spec import Column

_UNKNOWN = "\ufffd"
_IN_A_NAME = re.compile(_UNKNOWN + r'[^"\ufffd]*+"\s*:')


def readable(
    messages: pa.Table, unfit: Mapping[int, str], reader: Reader, columns: Mapping[str, Column]
) -> dict[int, bytes]:
    """Of the messages that screening found not to be UTF-8, those that these columns read whole, made parseable.

    A name that cannot be read may be one that a column is looking for, so such a message is not among them.
    """
    rows = [row for row, reason in unfit.items() if reason == NOT_UTF8]
    if not rows or not columns:
        return {}
    texts = [data.decode(errors="replace") for data in messages["data"].take(rows).to_pylist()]
    objects = [text.encode() for text in texts]
    values, problems = reader.read(objects, columns)
    refused = {place for places, _ in problems for place in places.tolist()}
    return {
        row: objects[place]
        for place, row in enumerate(rows)
        if place not in refused
        and not _IN_A_NAME.search(texts[place])
        and not any(_UNKNOWN in str(each[place].as_py()) for each in values.values())
    }
