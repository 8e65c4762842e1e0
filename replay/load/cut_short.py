"""Finding the earlier loads of a file that was cut short on its way.

The last row of such a file can look whole, as `12` does for `12999`. It would beat the true row as the first copy, or
with no key stand beside it, so the whole file takes the place of the cut one.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from headrace.archive import layout
from headrace.archive.epoch import Archive
from headrace.replay.load import readings
from headrace.replay.load.delivery import Delivery

_BLOCK_BYTES = 1 << 20


def kept_files(archive: Archive) -> dict[int, set[str]]:
    """The names of the delivered files that the archive keeps, by their size, the smallest first."""
    by_size = defaultdict(set)
    for name, size in archive.store.objects(layout.FILES).items():
        by_size[size].add(name)
    return dict(sorted(by_size.items()))


def loads_of(archive: Archive, delivery: Delivery, kept: Mapping[int, set[str]]) -> frozenset[str]:
    """The complete loads that had only the start of this delivery, and read it in the same way."""
    found: list[str] = []
    for sha256 in _cut_copies(delivery, kept):
        cut = replace(delivery, sha256=sha256, content_id=sha256[:32] + delivery.content_id[32:])
        found += filter(archive.loads.finished, readings.begun_loads(archive, cut.file_id))
    return frozenset(each for each in found if archive.loads.record(each).options == delivery.options_hash)


def _cut_copies(delivery: Delivery, kept: Mapping[int, set[str]]) -> Iterator[str]:
    """The hashes of the kept files that are the start of this one, up to the middle of a line."""
    whole, digest, lines, block = delivery.copy.stat().st_size, hashlib.sha256(), 0, b""
    with delivery.copy.open("rb") as stream:
        for size in (size for size in kept if 0 < size < whole):
            while left := size - stream.tell():
                block = stream.read(min(left, _BLOCK_BYTES))
                digest.update(block)
                lines += block.count(b"\n") if lines < 2 else 0
            if block[-1:] in b"\r\n" or stream.peek(1)[:1] in b"\r\n":
                continue
            sha256 = digest.hexdigest()
            # Two files of one row each may well be two events, unless they have one name.
            plainly_one = lines >= 2 or layout.delivered_file(sha256, delivery.path) in kept[size]
            if plainly_one and any(sha256 in name for name in kept[size]):
                yield sha256
