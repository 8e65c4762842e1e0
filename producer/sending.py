"""Sending files to a topic, a batch at a time."""

import json
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import pyarrow as pa

from headrace import files
from headrace.errors import HeadraceError, UsageError
from headrace.files import repeats
from headrace.files.in_memory import InMemory
from headrace.files.inspection.first_batch import refuse_ambiguous
from headrace.messages import PROBLEM_ATTRIBUTE
from headrace.producer.outgoing import Outgoing, attribute_text
from headrace.services import clients
from headrace.services.pubsub.requests import Unfit
from headrace.spec import Spec
from headrace.target import Target

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Progress:
    #: The file that is being sent, how many of its bytes have been read, and its size if that is known.
    path: str
    position: int
    size: int | None
    #: How many events have been accepted, over all the files.
    published: int


def send_files(
    spec: Spec,
    target: Target,
    paths: Sequence[str],
    options: files.ReadOptions,
    on_progress: Callable[[Progress], object] | None = None,
    attributes: Mapping[str, str] | None = None,
) -> int:
    """Return how many events there were, once all are accepted."""
    found = _existing(paths, options)
    outgoing, attributes = Outgoing(spec, target), attributes or {}
    outgoing.accepted(attributes)
    published = 0
    try:
        for file in found:
            with files.open_file(file.path) as stream:
                size = os.path.getsize(file.path) if os.path.isfile(file.path) and stream.seekable() else None
                for count in _send_file(spec, target, stream, file, options, outgoing, attributes):
                    published += count
                    if on_progress:
                        on_progress(Progress(file.path, stream.tell() if size else 0, size, published))
    except KeyboardInterrupt as interruption:
        interruption.add_note(_so_far(spec, published))
        raise
    except HeadraceError as error:
        error.args = (f"{error}\n{_so_far(spec, published)}",)
        raise
    return published


def _existing(paths: Sequence[str], options: files.ReadOptions) -> list[files.DataFile]:
    """A slip in the last name is reported before the first file is sent."""
    found = files.find(paths, options)
    for path in (file.path for file in found):
        if path != "-" and not (path.startswith("gs://") or isinstance(path, InMemory) or os.path.exists(path)):
            raise UsageError(f"Cannot read {path}: no such file. Check the path.")
    return found


def _send_file(
    spec: Spec,
    target: Target,
    stream: BinaryIO,
    file: files.DataFile,
    options: files.ReadOptions,
    outgoing: Outgoing,
    attributes: Mapping[str, str],
) -> Iterator[int]:
    """Yields the size of each batch as it is accepted."""
    name = "standard input" if file.path == "-" else file.path
    sent = 0
    for batch in repeats.marked(spec, files.read(stream, file.path, options, file.partition)):
        if not sent:
            if not outgoing.encodes:  # An encoder reads values by its schema, and refuses one that is in doubt.
                refuse_ambiguous(spec, batch, name)
            clients.pubsub(target).require_subscribed()
        try:
            clients.pubsub(target).publish(target.topic, _messages(batch, outgoing, attributes))
        except (Unfit, _Refused) as error:
            raise UsageError(f"{name}, event {sent + error.row + 1:,}: {error}") from None
        sent += len(batch)
        yield len(batch)
    if not sent:
        log.warning("There are no events in %s.", name)


class _Refused(UsageError):
    """An event that cannot be encoded. `row` is its place in the batch."""

    def __init__(self, problem: str, row: int) -> None:
        super().__init__(problem)
        self.row = row


def _messages(batch: pa.Table, outgoing: Outgoing, attributes: Mapping[str, str]) -> pa.Table:
    """A row that the file reader marked as unreadable keeps its mark, or is refused if it has to be encoded."""
    if not (outgoing.encodes or attributes):
        return batch
    marks = batch["attributes"].to_pylist()
    if not outgoing.encodes:
        texts = {mark: attribute_text({**attributes, **json.loads(mark or "{}")}) for mark in set(marks)}
        return pa.table({"data": batch["data"], "attributes": pa.array(map(texts.get, marks), pa.string())})
    bodies, own = [], {mark: json.loads(mark or "{}") for mark in set(marks)}
    for row, (event, mark) in enumerate(zip(batch["data"].to_pylist(), marks, strict=True)):
        try:
            if PROBLEM_ATTRIBUTE in own[mark]:
                raise UsageError(f"It cannot be encoded: {own[mark][PROBLEM_ATTRIBUTE]}. Mend the row.")
            body, attributes = outgoing.encoded(event, attributes)
        except UsageError as error:
            raise _Refused(str(error), row) from None
        bodies.append(body)
    texts = {mark: attribute_text(outgoing.accepted({**attributes, **own[mark]})) for mark in own}
    return pa.table({"data": pa.array(bodies, pa.binary()), "attributes": pa.array(map(texts.get, marks), pa.string())})


def _so_far(spec: Spec, published: int) -> str:
    # With no `time`, an event's day is the day it arrives, and a copy may be recognised only within its day.
    when = "" if spec.time else " today"
    return (
        f"Confirmed as published so far: {published:,}. "
        f"Running the command again{when} is safe: an event sent twice is kept once."
    )
