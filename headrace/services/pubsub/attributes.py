"""The attributes of many messages at once, each as the text that `messages.attributes_text` gives."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_NEEDS_ESCAPE = r'[\x00-\x1f"\\]'


def as_json(count: int, owners: np.ndarray, names: pa.Array, texts: pa.Array) -> pa.Array:
    """For each of `count` messages, its attributes or null. `owners` has the message of each name and text."""
    distinct = names.dictionary_encode()
    ranks = pc.rank(distinct.dictionary).to_numpy().astype(np.int64)
    keys = owners * (len(ranks) + 1) + ranks[distinct.indices.to_numpy()]
    order = np.argsort(keys, kind="stable")
    order = order[np.diff(keys[order], append=-1) != 0]  # Of a name that comes twice, the last counts.
    members = pc.binary_join_element_wise(_escaped(names), _escaped(texts), '": "').take(order)
    sizes = np.bincount(owners[order], minlength=count)
    offsets = pa.array(np.append(0, sizes.cumsum()), pa.int32())
    joined = pc.binary_join(pa.ListArray.from_arrays(offsets, members, mask=pa.array(sizes == 0)), '", "')
    return pc.binary_join_element_wise('{"', joined, '"}', "")


def _escaped(texts: pa.Array) -> pa.Array:
    codes = np.frombuffer(texts.buffers()[2], np.uint8)
    if not ((codes < ord(" ")) | (codes == ord('"')) | (codes == ord("\\"))).any():
        return texts
    special = pc.match_substring_regex(texts, _NEEDS_ESCAPE)
    escaped = [json.dumps(text, ensure_ascii=False)[1:-1] for text in texts.filter(special).to_pylist()]
    return pc.replace_with_mask(texts, special, pa.array(escaped, pa.string()))
