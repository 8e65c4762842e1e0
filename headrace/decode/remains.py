"""What remains of a split message once some of its records are erased.

It is a line of JSON that describes the other records, and then the exact JSON of each, followed by a line end:

    {"headrace_remains":1,"indexes":[0,2],"bytes":[9,9],"envelope":{"app":"shop"}}
    {"id": 1}
    {"id": 3}
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Annotated, Literal

import msgspec

from headrace import limits
from headrace.decode.splitting import Text, Unopenable

START = b'{"headrace_remains":'


class _Head(msgspec.Struct):
    headrace_remains: Literal[1]
    indexes: list[Annotated[int, msgspec.Meta(ge=0, lt=limits.RECORDS)]]
    bytes: list[Annotated[int, msgspec.Meta(ge=0)]]
    envelope: dict[str, msgspec.Raw]


def write(indexes: Sequence[int], records: Sequence[Text], envelope: dict[str, msgspec.Raw]) -> bytes:
    head = msgspec.json.encode(_Head(1, list(indexes), list(map(len, records)), envelope))
    # A value of the envelope may be written over several lines. In JSON, only white space can be a bare line end.
    return b"\n".join([head.replace(b"\n", b" "), *records, b""])


def read(body: bytes) -> tuple[list[int], list[bytes], dict[str, msgspec.Raw]]:
    line, _, rest = body.partition(b"\n")
    try:
        head = msgspec.json.decode(line, type=_Head)
    except msgspec.DecodeError:
        head = _Head(1, [0], [], {})
    ends = list(accumulate(size + 1 for size in head.bytes))
    if head.indexes != sorted(set(head.indexes)) or len(ends) != len(head.indexes) or ends[-1:] != [len(rest)]:
        raise Unopenable("it starts like the remains of an erasure, but is not")
    return (
        head.indexes,
        [rest[end - size - 1 : end - 1] for end, size in zip(ends, head.bytes, strict=True)],
        head.envelope,
    )
