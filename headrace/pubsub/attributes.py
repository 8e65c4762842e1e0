"""The attributes of many messages at once, each as the text that `messages.attributes_text` gives."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace.messages import attributes_text

_NEEDS_ESCAPE = r'[\x00-\x1f"\\]'


def as_json(messages: Sequence[Any], merged: Any) -> pa.Array:
    """`messages` are PubsubMessages, and `merged` has the names and texts of all their attributes, in order."""
    counts = np.array([len(message.attributes) for message in messages])
    if not len(merged.names) == len(merged.texts) == counts.sum():  # A name came twice, or an empty text was left out.
        texts = [attributes_text(message.attributes) if message.attributes else None for message in messages]
        return pa.array(texts, pa.string())
    pairs = pa.table(
        {"row": np.repeat(np.arange(len(counts)), counts), "name": merged.names[:], "text": merged.texts[:]}
    )
    pairs = pairs.sort_by([("row", "ascending"), ("name", "ascending")])
    members = pc.binary_join_element_wise('"', _escaped(pairs["name"]), '": "', _escaped(pairs["text"]), '"', "")
    offsets = pa.array(np.append(0, counts.cumsum()), pa.int32())
    joined = pc.binary_join(pa.ListArray.from_arrays(offsets, members, mask=pa.array(counts == 0)), ", ")
    return pc.binary_join_element_wise("{", joined, "}", "")


def _escaped(column: pa.ChunkedArray) -> pa.Array:
    texts = column.combine_chunks()
    special = pc.match_substring_regex(texts, _NEEDS_ESCAPE)
    escaped = [json.dumps(text, ensure_ascii=False)[1:-1] for text in texts.filter(special).to_pylist()]
    return pc.replace_with_mask(texts, special, pa.array(escaped, pa.string()))
