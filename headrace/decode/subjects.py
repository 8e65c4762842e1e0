"""Recognising erased subjects by the salted hashes of their values: in a column, or as a whole word in any text."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict

from headrace.decode import clock

#: A shorter value would stand by chance in too many messages, so it counts only after the subject's field name.
SHORTEST_WORD_BYTES = 6
#: In place of the time of an erasure, this says that there is none.
NEVER = np.iinfo(np.int64).min
#: Any amount or count could be such a value, so it too counts only after the subject's field name.
_NUMBER = re.compile(rb"-?\d+([.,]\d+)?")
#: With these beside it, an e-mail address is only part of another.
_MORE_BEFORE, _MORE_AFTER = re.compile(rb"\w[.+-]"), re.compile(rb"[.-]\w")
_SCANNED_AT_ONCE = 4_000_000
_IN_A_WORD = np.array([code < 128 and (chr(code).isalnum() or chr(code) == "_") for code in range(256)])


class Erasure(BaseModel):
    model_config = ConfigDict(frozen=True)

    version: Literal[1] = 1
    at: datetime
    #: The spec's `subject` at the time.
    column: str
    #: The salt and each SHA-256 hash are in hexadecimal.
    salt: str
    values: list[str]
    #: For each spelling that is looked for in text: its hash, its length in bytes, and its `_sum`.
    words: list[tuple[str, int, int]]

    @classmethod
    def of(cls, values: Iterable[str], column: str, salt: bytes, at: datetime) -> Self:
        plain = {value.encode() for value in values}
        long = {value for value in plain if len(value) >= SHORTEST_WORD_BYTES}
        spelled = {word for value in long for word in spellings(value.decode())}
        weights = _weights(salt)
        words = [(value_hash(salt, word).hex(), len(word), _sum(weights, word)) for word in spelled]
        hashes = sorted(value_hash(salt, value).hex() for value in plain)
        return cls(at=at, column=column, salt=salt.hex(), values=hashes, words=sorted(words))


class Subjects:
    """Everyone whom these erasures name. Each answer is the latest one's time in microseconds, or NEVER."""

    def __init__(self, erasures: Sequence[Erasure]) -> None:
        self.count = len(erasures)
        #: For each column and salt, when each hash was last erased.
        self.hashes: dict[tuple[str, bytes], dict[bytes, int]] = defaultdict(dict)
        #: The hashes of the values and spellings that have been found so far.
        self.met: set[bytes] = set()
        self._words: dict[bytes, int] = {}
        self._sums: dict[bytes, dict[int, np.ndarray]] = defaultdict(lambda: defaultdict(lambda: np.zeros(2**16, bool)))
        for erasure in sorted(erasures, key=lambda erasure: erasure.at):
            salt, at = bytes.fromhex(erasure.salt), clock.microseconds(erasure.at)
            self.hashes[erasure.column, salt] |= dict.fromkeys(map(bytes.fromhex, erasure.values), at)
            for digest, length, total in erasure.words:
                self._words[bytes.fromhex(digest)] = at
                self._sums[salt][length][total] = True

    def among(self, column: str, salt: bytes, values: pa.Array) -> np.ndarray:
        distinct = values.cast(pa.string()).cast(pa.binary()).dictionary_encode()
        times = self.times_of(column, salt, distinct.dictionary.to_pylist())
        return np.array([*times, NEVER], np.int64)[distinct.indices.fill_null(-1).to_numpy()]

    def times_of(self, column: str, salt: bytes, values: Iterable[bytes]) -> list[int]:
        digests, erased = [value_hash(salt, value) for value in values], self.hashes[column, salt]
        self.met.update(filter(erased.__contains__, digests))
        return [erased.get(digest, NEVER) for digest in digests]

    def mentioned_in(self, texts: Iterable[bytes], binary: str | None = None, numbers: bool = True) -> np.ndarray:
        """A value counts where no ASCII letter, digit or underscore touches it. A number needs `numbers`.

        With `binary`, it counts where its length comes before it as that format writes one. The length, and whatever
        follows the value, may happen to be letters.
        """
        scans = (self._scan(group, binary, numbers) for group in _grouped(texts))
        return np.concatenate([np.zeros(0, np.int64), *scans])

    def _scan(self, texts: list[bytes], binary: str | None, numbers: bool) -> np.ndarray:
        found, joined = np.full(len(texts), NEVER), b"\0".join([b"", *texts, b""])
        codes, ends = np.frombuffer(joined, np.uint8), np.cumsum([len(text) + 1 for text in texts])
        in_a_word = _IN_A_WORD[codes]
        before = np.flatnonzero(~in_a_word)
        for salt, by_length in self._sums.items():
            totals = _weights(salt)[codes].cumsum(dtype=np.uint16)
            for length, wanted in by_length.items():
                if binary:
                    places = _ends_of(_length_prefix(length, binary), codes[: max(len(codes) - length, 0)])
                else:
                    places = before[: np.searchsorted(before, len(codes) - length - 1)]
                    places = places[~in_a_word[places + length + 1]]
                for place in places[wanted[totals[places + length] - totals[places]]].tolist():
                    start, end = place + 1, place + 1 + length
                    if (not numbers and _NUMBER.fullmatch(joined, start, end)) or (
                        not binary and _is_part_of_address(joined, start, end)
                    ):
                        continue
                    if at := self._words.get(digest := value_hash(salt, joined[start:end])):
                        self.met.add(digest)
                        row = np.searchsorted(ends, place, side="right")
                        found[row] = max(found[row], at)
        return found


def spellings(value: str) -> set[bytes]:
    """A value as it is, and as JSON may escape it."""
    return {value.encode(), json.dumps(value)[1:-1].encode()}


def _is_part_of_address(text: bytes, start: int, end: int) -> bool:
    return b"@" in text[start:end] and bool(_MORE_BEFORE.match(text, max(start - 2, 0)) or _MORE_AFTER.match(text, end))


def _length_prefix(length: int, binary: str) -> list[int]:
    """Both formats write seven bits to a byte, and Avro doubles the number first. Two bytes hold any value's length."""
    high, low = divmod(length * 2 if binary == "avro" else length, 128)
    return [low | 128, high] if high else [low]


def _ends_of(prefix: list[int], codes: np.ndarray) -> np.ndarray:
    places = np.flatnonzero(codes == prefix[-1])
    return places[codes[places - len(prefix) + 1] == prefix[0]]


def value_hash(salt: bytes, value: bytes) -> bytes:
    return hashlib.sha256(salt + value).digest()


def _weights(salt: bytes) -> np.ndarray:
    return np.frombuffer(hashlib.shake_128(salt).digest(512), "<u2")


def _sum(weights: np.ndarray, word: bytes) -> int:
    """Sixteen bits that NumPy can work out for every place in a text at once, so that few places need be hashed."""
    return int(weights[np.frombuffer(word, np.uint8)].sum(dtype=np.uint16))


def _grouped(texts: Iterable[bytes]) -> Iterator[list[bytes]]:
    group, size = [], 0
    for text in texts:
        group.append(text)
        if (size := size + len(text)) >= _SCANNED_AT_ONCE:
            yield group
            group, size = [], 0
    if group:
        yield group
