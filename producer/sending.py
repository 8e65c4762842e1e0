"""Sending files to a topic, a batch at a time."""

import os
import sys
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from headrace import clients, files
from headrace.cli.output import note
from headrace.display import harmless
from headrace.errors import HeadraceError, UsageError
from headrace.inspection.first_batch import refuse_ambiguous
from headrace.pubsub.requests import Unfit
from headrace.spec import Spec
from headrace.target import Target


def send_files(spec: Spec, target: Target, paths: Sequence[str], options: files.ReadOptions) -> int:
    """Return how many events there were, once all are accepted."""
    found = _existing(paths)
    published = 0
    try:
        with _progress_bar() as bar:
            task = bar.add_task("", total=None, events=0)
            for path in found:
                with files.open_file(path) as stream:
                    size = os.path.getsize(path) if os.path.isfile(path) and stream.seekable() else None
                    bar.remove_task(task)
                    task = bar.add_task(harmless(path), total=size, events=published)
                    for count in _send_file(spec, target, stream, path, options):
                        published += count
                        bar.update(task, completed=stream.tell() if size else 0, events=published)
    except KeyboardInterrupt:
        raise HeadraceError(f"Interrupted. {_so_far(spec, published)}") from None
    except HeadraceError as error:
        error.args = (f"{error}\n{_so_far(spec, published)}",)
        raise
    return published


def _existing(paths: Sequence[str]) -> list[str]:
    """A slip in the last name is reported before the first file is sent."""
    found = files.expand(paths)
    if not found:
        raise UsageError(f"There are no CSV, TSV, JSON or Parquet files in {', '.join(paths)}. Check the path.")
    for path in found:
        if path != "-" and not path.startswith("gs://") and not os.path.exists(path):
            raise UsageError(f"Cannot read {path}: no such file. Check the path.")
    return found


def _send_file(spec: Spec, target: Target, stream: BinaryIO, path: str, options: files.ReadOptions) -> Iterator[int]:
    """Yields the size of each batch as it is accepted."""
    name = "standard input" if path == "-" else path
    sent = 0
    for batch in files.read(stream, path, options):
        if not sent:
            refuse_ambiguous(spec, batch, name)
        try:
            clients.pubsub(target).publish(target.topic, batch)
        except Unfit as error:
            raise UsageError(f"{name}, event {sent + error.row + 1:,}: {error}") from None
        sent += len(batch)
        yield len(batch)
    if not sent:
        note(f"There are no events in {name}.")


def _so_far(spec: Spec, published: int) -> str:
    # With no `time`, an event's day is the day it arrives, and a copy is only recognised within its day.
    when = "" if spec.time else " today"
    return (
        f"Confirmed as published so far: {published:,}. "
        f"Running the command again{when} is safe: an event sent twice is kept once."
    )


def _progress_bar() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[events]:,} events"),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
    )
