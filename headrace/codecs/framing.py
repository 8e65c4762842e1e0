"""The prefixes by which a body names the schema that wrote it."""

#: For each `message.framing`, the bytes that start its prefix, and the size of the prefix with the id or fingerprint.
PREFIXES = {"confluent": (b"\x00", 5), "single_object": (b"\xc3\x01", 10)}
#: This is room for a path as deep as Protobuf lets messages nest.
_INDEX_BYTES = 300


def framing_of(body: bytes) -> str | None:
    """The framing whose prefix the body seems to have."""
    return next(
        (name for name, (start, size) in PREFIXES.items() if body.startswith(start) and len(body) >= size), None
    )


def unframed_json(body: bytes) -> bytes:
    """JSON needs no schema, and never starts with a zero. So a body with no Confluent prefix reads as it is."""
    return body[5:] if body[:1] == b"\x00" else body


def key_of(body: bytes) -> str:
    """A framed body's Confluent id in decimal, or its fingerprint in hexadecimal."""
    return str(int.from_bytes(body[1:5])) if body[0] == 0 else body[2:10].hex()


def prefix_of(framing: str, key: str) -> bytes:
    return PREFIXES[framing][0] + (int(key).to_bytes(4) if framing == "confluent" else bytes.fromhex(key))


def split_indexes(body: bytes) -> tuple[tuple[int, ...], bytes]:
    """Confluent's path to a Protobuf message within its file, and the message that follows it.

    The path is a count and that many indexes, each a zigzag varint. A count of 0 stands for the first message.
    A path that is cut short comes back empty.
    """
    if body[:1] == b"\x00":
        return (0,), body[1:]
    numbers, value, shift = list[int](), 0, 0
    for place, byte in enumerate(body[:_INDEX_BYTES]):
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            numbers.append(-1 if value & 1 else value >> 1)
            value = shift = 0
            if len(numbers) == numbers[0] + 1:
                return tuple(numbers[1:]), body[place + 1 :]
    return (), body


def written_indexes(indexes: tuple[int, ...]) -> bytes:
    written = bytearray()
    for number in [0] if indexes == (0,) else [2 * each for each in (len(indexes), *indexes)]:
        while number > 0x7F:
            written.append(number & 0x7F | 0x80)
            number >>= 7
        written.append(number)
    return bytes(written)
